import unittest
from unittest.mock import Mock

from informlet import HostError, Reconciler, Reject, Response
from informlet._driver import RunningHandler, describe
from informlet._host import Event, encode
from informlet.testing import Harness, is_rejection

PIPELINE = encode({"pipeline": "test", "namespace": "default", "grants": {}})
THEIRS = {"type": "Theirs", "status": "False"}
FOO = {
    "apiVersion": "example.com/v1",
    "kind": "Foo",
    "metadata": {"namespace": "shop", "name": "web", "uid": "u"},
    "status": {"old": 1, "conditions": [THEIRS]},
}


def operator(reconcile, flush=lambda cx: None):
    """It reconciles Foos, and looks up Pods."""

    class Plugin(Reconciler):
        def init(self, setup):
            setup.watch("example.com/v1", "Foo")
            setup.watch("v1", "Pod", lookup=True)

        def reconcile(self, cx, foo):
            reconcile(cx)

        def flush(self, cx):
            flush(cx)

    return Plugin


def named(name, **metadata):
    return {"metadata": {"name": name, **metadata}}


class OperatorTest(unittest.TestCase):
    def test_a_reconciler_retries_every_error_of_the_host_and_rejects_only_by_its_own_word(self):
        def give_up(cx):
            raise Reject("no")

        for reconcile, rejects in [(lambda cx: cx.send("sink"), False), (give_up, True)]:
            host = Harness(operator(reconcile))
            host.respond = lambda call: Response(422)
            with self.assertRaises((HostError, Reject)) as raised:
                host.put("Foo", FOO)
            self.assertEqual(is_rejection(raised.exception), rejects)

    def test_a_delete_that_finds_nothing_fails_a_reconcile_and_not_a_clean_up(self):
        class Plugin(operator(lambda cx: cx.send("sink", method="DELETE"))):
            def finalize(self, cx, foo):
                cx.send("sink", method="PUT" if cx.key == "b" else "DELETE")

        host = Harness(Plugin)
        host.put("Foo", named("a"))
        host.put("Foo", named("b"))
        host.respond = lambda call: Response(410)
        with self.assertRaises(HostError) as raised:
            host.requeue("Foo", "a")
        self.assertFalse(is_rejection(raised.exception))
        host.delete("Foo", "a")
        with self.assertRaises(HostError) as raised:
            host.delete("Foo", "b")
        self.assertFalse(is_rejection(raised.exception))

    def test_a_lookup_wakes_only_the_keys_whose_answer_it_changes(self):
        host = Harness(operator(lambda cx: cx.emit({cx.key: bool(cx.get("Pod", cx.key))})))
        host.put("Foo", named("a"))
        host.put("Foo", named("b"))
        host.records.clear()
        host.put("Pod", named("b"))
        host.put("Pod", named("c"))
        host.delete("Pod", "b")
        host.delete("Foo", "a")
        host.put("Pod", named("a"))
        self.assertEqual(host.records, [{"b": True}, {"b": False}])

    def test_an_owned_watch_is_a_lookup_unless_it_must_give_events(self):
        class Plugin(operator(None)):
            def init(self, setup):
                setup.watch("v1", "Foo")
                setup.watch("v1", "Held", owner="Foo", finalizer="a/b")
                setup.watch("v1", "Parent", owner="Foo")
                setup.watch("v1", "Child", owner="Parent")

        watches = RunningHandler(Plugin, None, "{}", PIPELINE).setup.watches
        self.assertEqual([it["kind"] for it in watches if it.get("lookup")], ["Child"])

    def test_a_list_gives_the_objects_that_meet_every_demand(self):
        def found(ask):
            host = Harness(operator(lambda cx: cx.emit({"keys": [key for key, _ in ask(cx)]})))
            labels, owners = {"a.b/c": "web", "rank": "3"}, [{"uid": "u"}]
            first = named("a", namespace="shop", labels=labels, ownerReferences=owners)
            host.put("Pod", {**first, "spec": {"ports": [{"port": 80, "open": True}]}})
            host.put("Pod", named("b", namespace="shop", labels={"a.b/c": "db"}))
            host.put("Pod", named("c", namespace="far"))
            host.put("Foo", FOO)
            return "".join(key[-1] for key in host.records[0]["keys"])

        for options, wanted in [
            ({}, "ab"),
            ({"label_selector": "a.b/c in (web, db), !rank"}, "b"),
            ({"label_selector": "a.b/c=web,rank"}, "a"),
            ({"label_selector": "rank notin (3)"}, "b"),
            ({"label_selector": "rank>2,rank<4,other!=x"}, "a"),
            ({"owned_by": "u"}, "a"),
            ({"owned_by": ""}, ""),
            ({"fields": {"spec.ports.port": 80, "spec.ports.open": True}}, "a"),
            ({"fields": {'metadata.labels."a.b/c"': "db"}}, "b"),
        ]:
            self.assertEqual(found(lambda cx, it=options: cx.list("Pod", "shop", **it)), wanted)
        self.assertEqual(found(lambda cx: cx.list_owned("Pod")), "a")
        with self.assertRaisesRegex(HostError, "not a label selector"):
            found(lambda cx: cx.list("Pod", label_selector="a b"))

    def test_the_host_is_told_whom_reads_are_for_only_where_that_changes_something(self):
        def read_twice(cx):
            if cx.id != "idle":
                cx.get("Pod", "x")
                cx.get("Pod", "y")

        for ids, wanted in [
            ("", "x y"),
            ("1", "x y None x y"),
            ("1 idle 2", "1 x y 2 x y None x y"),
        ]:
            host = Mock(**{"get.return_value": None})
            running = RunningHandler(operator(read_twice, read_twice), host, "{}", PIPELINE)
            events = [Event("Foo", id, id, "live", 1, "added", "{}") for id in ids.split()]
            running.handle(events, True, "{}")
            self.assertEqual(" ".join(str(call.args[-1]) for call in host.mock_calls), wanted)

    def test_a_create_of_what_exists_says_so(self):
        host = Harness(operator(lambda cx: cx.create_owned({"apiVersion": "v1", "kind": "Pod"})))
        host.put("Foo", FOO)
        host.put("Pod", host.calls[0].body)
        with self.assertRaises(HostError) as raised:
            host.put("Foo", FOO)
        self.assertEqual(raised.exception.code, "exists")

    def test_conditions_go_with_a_replaced_status_whichever_is_set_first(self):
        def replace(cx):
            cx.replace_status({"new": 1})

        def condition(cx):
            cx.set_condition("Ready", True, "R", "")

        for steps, types in [
            ([replace], []),
            ([replace, condition], ["Theirs", "Ready"]),
            ([condition, replace], ["Theirs", "Ready"]),
        ]:
            host = Harness(operator(lambda cx, steps=steps: [step(cx) for step in steps]))
            host.put("Foo", FOO)
            [call] = host.calls
            self.assertEqual([it["type"] for it in call.body.pop("conditions", [])], types)
            self.assertEqual((call.verb, call.body), ("replace-status", {"new": 1}))

    def test_conditions_that_are_none_do_not_take_the_place_of_the_objects(self):
        for verb in ["set_status", "replace_status"]:

            def reconcile(cx, verb=verb):
                getattr(cx, verb)({"conditions": None})
                cx.set_condition("Ready", True, "R", "")

            host = Harness(operator(reconcile))
            host.put("Foo", FOO)
            [call] = host.calls
            conditions = call.body.get("status", call.body)["conditions"]
            self.assertEqual([it["type"] for it in conditions], ["Theirs", "Ready"])

    def test_a_plugin_describes_its_grants_and_its_crds(self):
        class Plugin(Reconciler, name="mine", allow={"events": True}, crds=["kind: X"]): ...

        described = describe(Plugin)
        self.assertEqual((described["allow"], described["crds"]), ({"events": True}, ("kind: X",)))
        with self.assertRaisesRegex(TypeError, "takes a list"):

            class Slip(Reconciler, crds="kind: X"): ...
