from pathlib import Path

from informlet import Context, NoConfig, Object, Reconciler, Setup

CRD = (Path(__file__).parent / "crd.yaml").read_text()
ALLOW = {
    "apply": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
    "patch": [{"apiVersion": "example.com/v1", "kind": "Foo", "fields": ["status"]}],
    "events": True,
}


class Foos(Reconciler[NoConfig], name="foo", allow=ALLOW, crds=[CRD]):
    def init(self, setup: Setup) -> None:
        setup.watch("example.com/v1", "Foo")
        setup.watch("apps/v1", "Deployment", owner="Foo")

    def reconcile(self, cx: Context, foo: Object) -> None:
        owned = cx.get("Deployment", cx.key)
        cx.apply_owned(deployment_for(foo))
        if owned is None:
            cx.event("Normal", "Created", "Created the Deployment")

        wanted = foo["spec"]["replicas"]
        available = (owned or {}).get("status", {}).get("availableReplicas", 0)
        message = f"{available} of {wanted} replicas are available"
        cx.set_condition("Ready", available >= wanted, "Replicas", message)
        cx.set_status({"availableReplicas": available})


def deployment_for(foo: Object) -> Object:
    labels = {"example.com/foo": foo["metadata"]["name"]}
    pod = {"containers": [{"name": "main", "image": foo["spec"]["image"]}]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "spec": {
            "replicas": foo["spec"]["replicas"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
