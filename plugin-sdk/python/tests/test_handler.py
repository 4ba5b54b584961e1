import unittest
from dataclasses import dataclass, field
from typing import Literal

from informlet import Handler, HostError, Reject, Response, Retry
from informlet._driver import describe
from informlet.testing import Call, Harness, is_rejection

THEIRS = {"type": "Theirs", "status": "False", "extra": 1}
READY = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
FOO = {
    "apiVersion": "example.com/v1",
    "kind": "Foo",
    "metadata": {"namespace": "shop", "name": "web", "uid": "u", "generation": 3},
    "status": {"conditions": [READY, THEIRS]},
}


def running(added, end_batch=lambda cx: None):
    class Plugin(Handler):
        def init(self, setup):
            setup.watch("example.com/v1", "Foo")
            setup.watch("example.com/v1", "Foo", name="narrow", fields=["spec"])
            setup.batch = 10

        def added(self, cx, foo):
            added(cx)

        def end_batch(self, cx):
            end_batch(cx)

    return Harness(Plugin)


@dataclass
class Target:
    url: str
    mode: Literal["push", "pull"] = "push"


@dataclass
class Settings:
    targets: dict[str, Target] = field(default_factory=dict)
    spares: list[Target] | None = None


class HandlerTest(unittest.TestCase):
    def test_settings_have_a_schema_and_arrive_as_dataclasses(self):
        class Plugin(Handler[Settings], name="mine"):
            def init(self, setup):
                seen.append(self.config)

        seen = []
        Harness(Plugin, {"targets": {"a": {"url": "x"}}, "spares": [{"url": "y", "mode": "pull"}]})
        self.assertEqual(seen, [Settings({"a": Target("x")}, [Target("y", "pull")])])
        target = describe(Plugin)["config"]["properties"]["spares"]["items"]
        self.assertEqual(target["required"], ["url"])
        mode = {"enum": ["push", "pull"], "default": "push"}
        self.assertEqual(target["properties"]["mode"], mode)

    def test_a_failed_event_loses_its_records_and_still_writes_its_status(self):
        def added(cx):
            cx.emit({})
            cx.set_status({"phase": "Failed"})
            cx.requeue_after(30)

        host = running(added)
        with self.assertRaisesRegex(TypeError, "timedelta"):
            host.put("Foo", FOO)
        self.assertEqual(host.records, [])
        status = Call("patch", "Foo/shop/web", {"status": {"phase": "Failed"}})
        self.assertEqual(host.calls, [status])

    def test_a_condition_keeps_the_others_and_its_time_unless_its_status_changes(self):
        for holds, since in [(True, "2020"), (False, "2026")]:

            def added(cx, holds=holds):
                cx.set_condition("Ready", None, "", "")
                cx.set_condition("Ready", holds, "R", "")

            host = running(added)
            host.put("Foo", FOO)
            ready = {
                "type": "Ready",
                "status": str(holds),
                "reason": "R",
                "message": "",
                "lastTransitionTime": f"{since}-01-01T00:00:00Z",
                "observedGeneration": 3,
            }
            [call] = host.calls
            self.assertEqual(call.body, {"status": {"conditions": [ready, THEIRS]}})
            with self.assertRaisesRegex(Reject, "status.conditions"):
                host.put("narrow", FOO)

    def test_an_owned_object_stays_in_its_owners_namespace_and_waits_out_a_conflict(self):
        def conflict(call):
            raise HostError("conflict", "taken")

        owned = {}
        host = running(lambda cx: cx.apply_owned(owned))
        host.respond = conflict
        with self.assertRaises(Retry):
            host.put("Foo", FOO)
        metadata = host.calls[0].body["metadata"]
        self.assertEqual((metadata["namespace"], metadata["name"]), ("shop", "web"))
        self.assertEqual(metadata["ownerReferences"][0]["uid"], "u")

        host.put("Foo", {"metadata": {"name": "old", "deletionTimestamp": "2025-01-01T00:00:00Z"}})
        self.assertEqual(len(host.calls), 1)
        owned["metadata"] = {"namespace": "other"}
        with self.assertRaisesRegex(Reject, "owner's namespace"):
            host.put("Foo", FOO)

    def test_a_status_says_whether_a_request_is_retried(self):
        for status, rejects in [(400, True), (408, False), (429, False), (503, False)]:
            host = running(lambda cx: cx.post_json("sink", 1))
            host.respond = lambda call, status=status: Response(status)
            with self.assertRaises(HostError) as raised:
                host.put("Foo", FOO)
            self.assertEqual(is_rejection(raised.exception), rejects)

    def test_in_a_batch_each_request_has_its_key_and_the_end_can_fail_an_event(self):
        host = running(
            lambda cx: [cx.send("sink"), cx.send("sink")],
            lambda cx: cx.fail_event("event-1", Reject("refused later")),
        )
        with self.assertRaisesRegex(Reject, "refused later"):
            host.put("Foo", FOO)
        keys = [call.options["headers"]["idempotency-key"] for call in host.calls]
        self.assertEqual(keys, ["event-1", "event-1-2"])

    def test_the_harness_refuses_what_the_host_would(self):
        for added in [lambda cx: cx.get("foos", cx.key), lambda cx: cx.emit(["a"])]:
            with self.assertRaises(HostError):
                running(added).put("Foo", FOO)

    def test_a_terminating_object_is_finalized(self):
        class Plugin(Handler):
            def init(self, setup):
                setup.watch("v1", "Bar", finalizer="a/b")

            def deleted(self, cx, bar):
                cx.emit({"cause": cx.cause})

        host = Harness(Plugin)
        host.put("Bar", {"metadata": {"name": "old", "deletionTimestamp": "2025-01-01T00:00:00Z"}})
        self.assertEqual(host.records, [{"cause": "finalize"}])

    def test_the_usual_slips_are_named_in_a_native_test(self):
        with self.assertRaisesRegex(TypeError, "`added` cannot be async"):

            class Async(Handler):
                async def added(self, cx, foo): ...

        class Undecorated:
            name: str = "a"

        class Plugin(Handler):
            def init(self, setup):
                setup.watch("v1", "Pod", fields="status")

        class WithSettings(Plugin, Handler[Undecorated]): ...

        for plugin, words in [(Plugin, "take a list"), (WithSettings, "@dataclass")]:
            with self.assertRaisesRegex(TypeError, words):
                Harness(plugin)

    def test_the_deprecated_list_of_faults_fails_init(self):
        class Plugin(Handler):
            def init(self, setup):
                setup.mistakes += ["too hot", "too cold"]

        with self.assertRaisesRegex(Reject, "too hot; too cold"):
            Harness(Plugin)

    def test_a_memo_is_kept_if_its_event_works_and_ends_with_its_object(self):
        def added(cx):
            cx.set_memo(f"{cx.memo or ''}m")
            if cx.cause == "requeue":
                raise Reject("no")

        host = running(added)
        host.put("Foo", FOO)
        with self.assertRaises(Reject):
            host.requeue("Foo", "shop/web")
        host.put("Foo", FOO)
        self.assertEqual(host.memos, {"shop/web": "mm"})
        host.memos["shop/web"] = "m" * 1024
        with self.assertRaisesRegex(HostError, "over the limit"):
            host.put("Foo", FOO)
        host.delete("Foo", "shop/web")
        self.assertEqual(host.memos, {})
