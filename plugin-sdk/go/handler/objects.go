package handler

import (
	"informlet.dev/sdk"
	"informlet.dev/sdk/internal/codec"
)

// Patch sends a JSON merge patch for a watched object. It needs the grant [Patch] for each path that
// it touches. One that would change nothing is not sent. One that sets a list fails with the code
// unavailable if someone else has changed that list since the plugin was shown it.
func (cx *Context) Patch(watch, key string, patch any) error {
	return sendJSON(patch, func(text string) error { return cx.host.Patch(watch, key, text, "") })
}

// ApplyFields is [Context.Patch] by server-side apply, which merges lists by their keys. To change a
// field that another manager has set fails with the code conflict.
func (cx *Context) ApplyFields(watch, key string, fields any) error {
	return sendJSON(fields, func(text string) error { return cx.host.Patch(watch, key, text, `{"type":"apply"}`) })
}

// ForceFields is [Context.ApplyFields], but takes the fields from their other managers.
func (cx *Context) ForceFields(watch, key string, fields any) error {
	const options = `{"type":"apply","force":true}`
	return sendJSON(fields, func(text string) error { return cx.host.Patch(watch, key, text, options) })
}

// DeleteWatched deletes a watched object, whoever made it. It needs the grant [Delete]. If the
// object has changed since the plugin was shown it, the error's code is "unavailable".
func (cx *Context) DeleteWatched(watch, key string) error {
	return cx.host.DeleteWatched(watch, key, "{}")
}

// TryDeleteWatched is as DeleteWatched, and tells whether this call has deleted the object. It has not
// if that was gone or terminating already.
func (cx *Context) TryDeleteWatched(watch, key string) (deleted bool, err error) {
	err = cx.host.DeleteWatched(watch, key, `{"mustExist":true}`)
	return err == nil, unlessGone(err)
}

// EventType is the type of a Kubernetes Event.
type EventType string

// The types of Events.
const (
	Normal  EventType = "Normal"
	Warning EventType = "Warning"
)

// RecordEvent records a Kubernetes Event about this event's object, unless that is gone. The reason
// is one word, like Created. It needs the grant [Events].
func (cx *Context) RecordEvent(eventType EventType, reason, message string) error {
	if err := cx.needObject("an Event"); err != nil {
		return err
	}
	return unlessGone(cx.RecordEventAbout(cx.Watch, cx.Key, eventType, reason, message))
}

// RecordEventAbout is [Context.RecordEvent] for any watched object.
func (cx *Context) RecordEventAbout(watch, key string, eventType EventType, reason, message string) error {
	return cx.host.Event(watch, key, codec.MustEncode(Map{"type": eventType, "reason": reason, "message": message}))
}

// There is nothing left to report on an object that is gone, and its deletion will be delivered.
func unlessGone(err error) error {
	if sdk.HasCode(err, "gone") {
		return nil
	}
	return err
}
