from informlet import Context, Handler, NoConfig, Object, Setup


class Crashloop(Handler[NoConfig], name="crashloop"):
    def init(self, setup: Setup) -> None:
        fields = [
            "status.containerStatuses.name",
            "status.containerStatuses.state.waiting.reason",
        ]
        setup.watch("v1", "Pod", fields=fields)

    def added(self, cx: Context, pod: Object) -> None:
        for container in pod.get("status", {}).get("containerStatuses", []):
            waiting = container.get("state", {}).get("waiting", {})
            if waiting.get("reason") == "CrashLoopBackOff":
                cx.emit({"container": container["name"], "pod": cx.key})
