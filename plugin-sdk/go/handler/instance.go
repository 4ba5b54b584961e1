package handler

import (
	"cmp"
	"fmt"
	"time"

	"informlet.dev/sdk"
	"informlet.dev/sdk/internal/codec"
	"informlet.dev/sdk/internal/wire"
)

// Instance is a plugin that has started. It is for the SDK's own packages.
type Instance struct {
	setup *Setup
	host  wire.Host
}

// callContext is what differs between the calls of an instance.
type callContext struct {
	Now           time.Time `json:"now"`
	ListDelivered bool      `json:"listDelivered"`
	DryRun        bool      `json:"dryRun"`
	NoTimers      bool      `json:"noTimers"`
}

// Answer gives the answer of `init`.
func (i *Instance) Answer() string {
	return codec.MustEncode(struct {
		*Setup
		Watches []Watch `json:"watches,omitzero"`
	}{i.setup, i.setup.watches})
}

// Handle is the export `handle`.
func (i *Instance) Handle(events []wire.Event, synced bool, context string) (outcomes []wire.Outcome, flush wire.Outcome) {
	var call callContext
	if err := codec.Decode(context, &call); err != nil {
		panic(err)
	}
	for _, event := range events {
		outcomes = append(outcomes, i.handleEvent(i.newContext(call, len(events)-1), event))
	}
	if i.setup.EndBatch != nil && len(events) > 0 {
		cx := i.newContext(call, len(events))
		cx.failed = map[string]error{}
		ofAll := i.setup.EndBatch(cx)
		for index, event := range events {
			outcomes[index].Err = cmp.Or(outcomes[index].Err, cx.failed[event.ID], ofAll)
		}
	}
	if i.setup.Reconciles {
		for index := range outcomes {
			outcomes[index].Err = wire.RetryUnlessMarked(outcomes[index].Err)
		}
	}
	if i.setup.Flush != nil && synced {
		cx := i.newContext(call, len(events))
		flush.Err = i.setup.Flush(cx)
		flush.Requeue = cx.requeue
	}
	return outcomes, flush
}

// otherEvents counts the events of the batch that this context is not for. Unless it is told, the host
// takes a read to be for them too.
func (i *Instance) newContext(call callContext, otherEvents int) *Context {
	return &Context{
		Metrics:        sdk.NewMetrics(i.host),
		Pipeline:       i.setup.Pipeline,
		Now:            call.Now,
		ListDelivered:  call.ListDelivered,
		DryRun:         call.DryRun,
		HasTimers:      !call.NoTimers,
		host:           i.host,
		setup:          i.setup,
		mustNameReader: (i.setup.Reconciles || i.setup.TracksReads) && otherEvents > 0,
	}
}

func (i *Instance) handleEvent(cx *Context, event wire.Event) wire.Outcome {
	handle, isOwn := i.setup.handlers[event.Watch]
	if !isOwn {
		handle = i.setup.others
	}
	if handle == nil {
		return wire.Outcome{Err: sdk.Reject(fmt.Errorf("the plugin does not handle the watch %q", event.Watch))}
	}
	cx.Event = Event{Watch: event.Watch, Key: event.Key, ID: event.ID, Cause: Cause(event.Cause), Attempt: event.Attempt}
	cx.object, cx.isDeletion = event.Object, event.Change == wire.Deleted
	handled := handle(cx, event)
	// A status that tells of a failure is written too.
	return wire.Outcome{Err: cmp.Or(handled, cx.sendStatus()), Requeue: cx.requeue}
}
