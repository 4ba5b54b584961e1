package handler

import (
	"errors"
	"slices"
	"time"

	"informlet.dev/sdk"
	"informlet.dev/sdk/internal/codec"
)

// Condition is one entry of status.conditions.
type Condition struct {
	// Type is a word like Ready.
	Type   string          `json:"type"`
	Status ConditionStatus `json:"status"`
	// Reason is one word for why, and Message the same for people.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// ConditionStatus is "True", "False" or [Unknown].
type ConditionStatus string

// Unknown is the status of a condition that may or may not hold.
const Unknown ConditionStatus = "Unknown"

// StatusOf gives "True" or "False".
func StatusOf(holds bool) ConditionStatus {
	if holds {
		return "True"
	}
	return "False"
}

// SetStatus merges a JSON object into the status of this event's object. All that is set goes in one
// write when the handler returns, even with an error. It needs the grant [Patch] for `status`.
//
// A [Map] changes only the keys that it has. A struct sets each of its fields, so one that omitempty or
// omitzero leaves out is cleared, and a map in it loses its other keys. Only a nil `conditions` changes
// nothing, since [Context.SetCondition] and other controllers keep that list.
func (cx *Context) SetStatus(status any) error {
	fields, err := cx.statusFields(status)
	if err != nil {
		return err
	}
	var delivered struct{ Status any }
	if err := codec.Decode(cx.object, &delivered); err != nil {
		return err
	}
	codec.AddRemovals(fields, status, delivered.Status)
	if codec.HasNilField(status, "conditions") {
		delete(fields, "conditions")
	}
	cx.status.merge(fields)
	return nil
}

// ReplaceStatus is [Context.SetStatus] for the whole status: what it leaves out is removed. If the event
// also sets a condition, before or after, the conditions go with it.
func (cx *Context) ReplaceStatus(status any) error {
	fields, err := cx.statusFields(status)
	if err != nil {
		return err
	}
	if fields["conditions"] == nil {
		delete(fields, "conditions")
	}
	cx.status.replace(fields)
	return nil
}

// ReplaceStatusOf is [Context.ReplaceStatus] for any watched object. It is sent at once.
func (cx *Context) ReplaceStatusOf(watch, key string, status any) error {
	return sendJSON(status, func(text string) error { return cx.host.ReplaceStatus(watch, key, text) })
}

func (cx *Context) statusFields(status any) (Map, error) {
	if err := cx.needObject("a status"); err != nil {
		return nil, err
	}
	return toMap(status, "a status")
}

// conditioned is as much of an object as setting a condition reads.
type conditioned struct {
	Metadata struct {
		Generation int64 `json:"generation"`
	} `json:"metadata"`
	Status struct {
		Conditions []any `json:"conditions"`
	} `json:"status"`
}

// SetCondition is [Context.SetStatus] for one condition, and keeps the others. lastTransitionTime
// moves only with the status, and observedGeneration is that of the object as it was delivered.
func (cx *Context) SetCondition(condition Condition) error {
	if err := cx.needObject("a condition"); err != nil {
		return err
	}
	// The list is replaced whole, so the conditions that the plugin cannot see would be lost.
	if !cx.seesConditions() {
		return sdk.Reject(errors.New("to set a condition, add `status.conditions` to the watch's fields"))
	}
	var delivered, newest conditioned
	if err := codec.Decode(cx.object, &delivered); err != nil {
		return err
	}
	if found, err := cx.Get(cx.Watch, cx.Key, &newest); err != nil {
		return err
	} else if !found {
		newest = delivered
	}

	entry := stampedCondition{condition, cx.Now.UTC().Format(time.RFC3339), delivered.Metadata.Generation}
	present := newest.Status.Conditions
	if index := indexOfType(present, condition.Type); index >= 0 {
		before := present[index].(Map)
		if since, hasTime := before["lastTransitionTime"].(string); hasTime && before["status"] == string(condition.Status) {
			entry.LastTransitionTime = since
		}
	}
	cx.status.setCondition(entry, present)
	return nil
}

func (cx *Context) seesConditions() bool {
	for _, watch := range cx.setup.watches {
		if watch.name() == cx.Watch && watch.Fields != nil {
			return slices.Contains(watch.Fields, "status") || slices.Contains(watch.Fields, "status.conditions")
		}
	}
	return true
}

func (cx *Context) sendStatus() error {
	switch fields := cx.status.withConditions(); {
	case cx.status.isWhole:
		return unlessGone(cx.ReplaceStatusOf(cx.Watch, cx.Key, fields))
	case len(fields) > 0:
		return unlessGone(cx.Patch(cx.Watch, cx.Key, Map{"status": fields}))
	default:
		return nil
	}
}
