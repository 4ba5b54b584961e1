package handler_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"informlet.dev/sdk"
	"informlet.dev/sdk/handler"
	"informlet.dev/sdk/internal/wire"
	"informlet.dev/sdk/sdktest"
)

type Map = handler.Map

// operator reconciles Foos, and looks up Pods.
func operator(reconcile func(*handler.Context) error) handler.Plugin[sdk.NoConfig] {
	return handler.Plugin[sdk.NoConfig]{Init: func(_ sdk.NoConfig, setup *handler.Setup) error {
		setup.Watch(handler.Watch{Kind: "Pod", Lookup: true})
		handler.Reconcile(setup, handler.Watch{Kind: "Foo"}, handler.Reconciler[Foo]{
			Reconcile: func(cx *handler.Context, _ Foo) error { return reconcile(cx) },
		})
		return nil
	}}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestAReconcilerRetriesEveryErrorOfTheHostAndRejectsOnlyByItsOwnWord(t *testing.T) {
	refusal := &sdk.HostError{Code: "rejected", Status: 422}
	for cause, isRejection := range map[error]bool{refusal: false, sdk.Reject(refusal): true} {
		host := sdktest.Start(t, operator(func(*handler.Context) error { return fmt.Errorf("wrapped: %w", cause) }), nil)
		if err := host.Put("Foo", foo); !sdk.HasCode(err, "rejected") || sdktest.IsRejection(err) != isRejection {
			t.Errorf("%#v gave %#v", cause, err)
		}
		mustReject(t, host.Put("Foo", `{"metadata": {"name": "a"}, "spec": {"replicas": "2"}}`), "Spec.Replicas")
	}
}

func TestADeleteThatFindsNothingFailsAReconcileAndNotACleanUp(t *testing.T) {
	method := "DELETE"
	remove := func(cx *handler.Context, _ Foo) error {
		_, err := cx.Send("sink", handler.Request{Method: method})
		return err
	}
	host := sdktest.Start(t, handler.Plugin[sdk.NoConfig]{Init: func(_ sdk.NoConfig, setup *handler.Setup) error {
		handler.Reconcile(setup, handler.Watch{Kind: "Foo"}, handler.Reconciler[Foo]{Reconcile: remove, Finalize: remove})
		return nil
	}}, nil)
	must(t, host.Put("Foo", `{"metadata": {"name": "a"}}`), host.Put("Foo", `{"metadata": {"name": "b"}}`))
	host.Respond = func(sdktest.Call) handler.Response { return handler.Response{Status: 410} }
	if err := host.Requeue("Foo", "a"); err == nil || sdktest.IsRejection(err) {
		t.Errorf("got %#v", err)
	}
	must(t, host.Delete("Foo", "a"))
	method = "PUT"
	if err := host.Delete("Foo", "b"); err == nil || sdktest.IsRejection(err) {
		t.Errorf("a PUT gave %#v", err)
	}
}

func TestALookupWakesOnlyTheKeysWhoseAnswerItChanges(t *testing.T) {
	host := sdktest.Start(t, operator(func(cx *handler.Context) error {
		found, err := cx.Get("Pod", cx.Key, &sdk.Object{})
		return errors.Join(err, cx.Emit(Map{cx.Key: found}))
	}), nil)
	named := func(name string) Map { return Map{"metadata": Map{"name": name}} }
	must(t, host.Put("Foo", named("a")), host.Put("Foo", named("b")))
	host.Records = nil
	must(t, host.Put("Pod", named("b")), host.Put("Pod", named("c")), host.Delete("Pod", "b"))
	must(t, host.Delete("Foo", "a"), host.Put("Pod", named("a")))
	if !slices.Equal(host.Records, []string{`{"b":true}`, `{"b":false}`}) {
		t.Errorf("got %v", host.Records)
	}
}

func TestAnOwnedWatchIsALookupUnlessItMustGiveEvents(t *testing.T) {
	start := func(_ sdk.NoConfig, setup *handler.Setup) error {
		owns := []handler.Watch{{Kind: "Plain"}, {Kind: "Held", Finalizer: "a/b"}, {Kind: "Parent"}}
		handler.Reconcile(setup, handler.Watch{Kind: "Foo"}, handler.Reconciler[Foo]{Owns: owns})
		setup.Watch(handler.Watch{Kind: "Child", Owner: "Parent"})
		return nil
	}
	instance, err := handler.Plugin[sdk.NoConfig]{Init: start}.Start(nil, "{}", "{}")
	must(t, err)
	if answer := instance.Answer(); strings.Count(answer, "lookup") != 1 || !strings.Contains(answer, `"Plain","lookup":true`) {
		t.Errorf("got %s", answer)
	}
}

func TestAListGivesTheObjectsThatMeetEveryDemand(t *testing.T) {
	var where []handler.Where
	var listed, owned string
	host := sdktest.Start(t, operator(func(cx *handler.Context) (err error) {
		listed, owned = "", ""
		for entry, failed := range handler.List[sdk.Object](cx, "Pod", "shop", where...) {
			listed, err = listed+entry.Object.Metadata.Name, errors.Join(err, failed)
		}
		for entry := range handler.ListOwned[sdk.Object](cx, "Pod", where...) {
			owned += entry.Object.Metadata.Name
		}
		return err
	}), nil)
	must(t,
		host.Put("Pod", `{"metadata": {"namespace": "shop", "name": "a", "labels": {"a.b/c": "web", "rank": "3"},
			"ownerReferences": [{"uid": "u"}]}, "spec": {"ports": [{"port": 80}, {"port": 12345678}]}}`),
		host.Put("Pod", `{"metadata": {"namespace": "shop", "name": "b", "labels": {"a.b/c": "db"}}}`),
		host.Put("Pod", `{"metadata": {"namespace": "far", "name": "c"}}`))
	for _, each := range []struct {
		where handler.Where
		want  string
	}{
		{handler.LabelSelector(""), "ab"},
		{handler.LabelSelector("a.b/c in (web, db), !rank"), "b"},
		{handler.LabelSelector("a.b/c=web,rank"), "a"},
		{handler.LabelSelector("rank notin (3)"), "b"},
		{handler.LabelSelector("rank>2,rank<4,other!=x"), "a"},
		{handler.OwnedBy("u"), "a"},
		{handler.OwnedBy(""), ""},
		{handler.Field("spec.ports.port", 12345678), "a"},
		{handler.Field(`metadata.labels."a.b/c"`, "db"), "b"},
	} {
		where = []handler.Where{each.where}
		must(t, host.Put("Foo", foo))
		if listed != each.want || owned != strings.TrimSuffix(each.want, "b") {
			t.Errorf("got %q and %q, want %q", listed, owned, each.want)
		}
	}
	where = []handler.Where{handler.LabelSelector("a b")}
	if err := host.Put("Foo", foo); !sdk.HasCode(err, "invalid") {
		t.Errorf("a bad selector gave %v", err)
	}
}

// readLog is a host that notes reads, and whom they are said to be for.
type readLog struct {
	wire.Host
	lines []string
}

func (r *readLog) ReadFor(event string) error {
	r.lines = append(r.lines, "for:"+event)
	return nil
}

func (r *readLog) Get(_, key string) (string, error) {
	r.lines = append(r.lines, key)
	return "", nil
}

func TestTheHostIsToldWhomReadsAreForOnlyWhereThatChangesSomething(t *testing.T) {
	readTwice := func(cx *handler.Context) error {
		if cx.ID != "idle" {
			cx.Get("Pod", "x", nil)
			cx.Get("Pod", "y", nil)
		}
		return nil
	}
	plugin := handler.Plugin[sdk.NoConfig]{Init: func(config sdk.NoConfig, setup *handler.Setup) error {
		setup.Flush = readTwice
		return operator(readTwice).Init(config, setup)
	}}
	for ids, want := range map[string]string{
		"":         "x y",
		"1":        "x y for: x y",
		"1 idle 2": "for:1 x y for:2 x y for: x y",
	} {
		host := &readLog{}
		instance, err := plugin.Start(host, "{}", "{}")
		must(t, err)
		var events []wire.Event
		for _, id := range strings.Fields(ids) {
			events = append(events, wire.Event{Watch: "Foo", ID: id, Object: foo})
		}
		instance.Handle(events, true, "{}")
		if got := strings.Join(host.lines, " "); got != want {
			t.Errorf("the events %q gave %q", ids, got)
		}
	}
}

func TestACreateOfWhatExistsIsRetriedAndOneWithNoTypeIsRejected(t *testing.T) {
	pod := Map{"apiVersion": "v1", "kind": "Pod"}
	host := running(t, func(cx *handler.Context) error { return cx.CreateOwned(pod) }, func(setup *handler.Setup) {
		setup.Watch(handler.Watch{Kind: "Pod", Lookup: true})
	})
	must(t, host.Put("Foo", foo))
	must(t, host.Put("Pod", host.Calls[0].Body))
	if err := host.Put("Foo", foo); !sdk.HasCode(err, "exists") || sdktest.IsRejection(err) {
		t.Errorf("a second create gave %v", err)
	}
	delete(pod, "kind")
	mustReject(t, host.Put("Foo", foo), "TypeMeta")
}

type Progress struct {
	Done int `json:"done,omitempty"`
}

type Status struct {
	Progress
	Active     []string          `json:"active,omitempty"`
	Last       *Progress         `json:"last,omitzero"`
	ByZone     map[string]int    `json:"byZone,omitempty"`
	Raw        json.RawMessage   `json:"raw,omitempty"`
	Conditions []Map             `json:"conditions,omitempty"`
	Private    map[string]string `json:"-"`
}

// statusSentBy gives the one write of an event.
func statusSentBy(t *testing.T, object string, reconcile func(*handler.Context) error) sdktest.Call {
	t.Helper()
	host := sdktest.Start(t, operator(reconcile), nil)
	if must(t, host.Put("Foo", object)); len(host.Calls) != 1 {
		t.Fatalf("got %v", host.Calls)
	}
	return host.Calls[0]
}

func TestTheStatusOfAStructClearsItsEmptyFieldsAndThatOfAMapOnlyMerges(t *testing.T) {
	const object = `{"metadata": {"name": "a"}, "status": {"theirs": 1, "byZone": {"east": 1, "west": 2}, "last": {"theirs": 1}}}`
	for want, status := range map[string]any{
		`{"active":null,"byZone":null,"done":null,"last":null,"raw":null}`: Status{},
		`{"active":["a"],"byZone":{"east":3,"west":null},"done":1,"last":{"done":null},"raw":{}}`: &Status{
			Progress: Progress{1}, Active: []string{"a"}, Last: &Progress{}, ByZone: map[string]int{"east": 3}, Raw: []byte("{}"),
		},
		`{"active":null,"byZone":null,"conditions":null,"done":null,"last":null,"raw":null}`: Status{Conditions: []Map{}},
		`{"byZone":{"east":3},"last":{"done":null}}`:                                         Map{"byZone": Map{"east": 3}, "last": Progress{}},
	} {
		sent := statusSentBy(t, object, func(cx *handler.Context) error { return cx.SetStatus(status) })
		if sent.Body != `{"status":`+want+`}` {
			t.Errorf("got %s, want %s", sent.Body, want)
		}
	}
}

func TestConditionsGoWithAStatusWhicheverIsSetFirst(t *testing.T) {
	condition := func(cx *handler.Context) error { return cx.SetCondition(handler.Condition{Type: "New"}) }
	for verb, status := range map[string]func(*handler.Context) error{
		"patch":          func(cx *handler.Context) error { return cx.SetStatus(Status{Progress: Progress{7}}) },
		"replace-status": func(cx *handler.Context) error { return cx.ReplaceStatus(Status{Progress: Progress{7}}) },
	} {
		before := statusSentBy(t, foo, func(cx *handler.Context) error { return errors.Join(condition(cx), status(cx)) })
		after := statusSentBy(t, foo, func(cx *handler.Context) error { return errors.Join(status(cx), condition(cx)) })
		for _, part := range []string{`"done":7`, `"Ready"`, `"Theirs"`, `"New"`} {
			if before != after || before.Verb != verb || !strings.Contains(before.Body, part) {
				t.Errorf("got %v and %v, want one %s with %s", before, after, verb, part)
			}
		}
	}
	withNil := statusSentBy(t, foo, func(cx *handler.Context) error {
		return errors.Join(cx.SetStatus(Map{"conditions": nil}), condition(cx))
	})
	if !strings.Contains(withNil.Body, `"Theirs"`) {
		t.Errorf("got %v", withNil)
	}
	if emptied := statusSentBy(t, foo, func(cx *handler.Context) error { return cx.ReplaceStatus(Status{}) }); emptied.Body != "{}" {
		t.Errorf("got %v", emptied)
	}
}
