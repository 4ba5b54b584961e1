package handler

import (
	"fmt"
	"iter"

	"informlet.dev/sdk/internal/codec"
	"informlet.dev/sdk/internal/wire"
)

// Get decodes the newest state of an object of a watch into a pointer, and reports whether there is
// one. The cache may be ahead of the events.
//
// A plugin that reconciles or tracks reads is given this event's key again when the answer to a Get or
// a [List] changes, also if it found nothing.
func (cx *Context) Get(watch, key string, into any) (found bool, err error) {
	if err := cx.nameReader(); err != nil {
		return false, err
	}
	object, err := cx.host.Get(watch, key)
	if err != nil || object == "" {
		return false, err
	}
	return true, decodeEntry(watch, key, object, into)
}

// Entry is one object of the cache.
type Entry[T any] struct {
	Key    string
	Object T
}

// Where narrows a [List]. The host answers from an index, so the objects that are left out cost
// nothing. The watch's fields must include what it asks by.
type Where func(options *wire.ListOptions)

// LabelSelector is for the objects with these labels, written as for `kubectl -l`.
func LabelSelector(selector string) Where {
	return func(options *wire.ListOptions) {
		if options.LabelSelector != "" && selector != "" {
			options.LabelSelector += ","
		}
		options.LabelSelector += selector
	}
}

// OwnedBy is for the objects that have an owner with this UID.
func OwnedBy[UID ~string](uid UID) Where {
	owner := string(uid)
	return func(options *wire.ListOptions) { options.Owner = &owner }
}

// Field is for the objects that have value, a string, a number or a boolean, at a path like
// spec.nodeName. The path passes through lists.
func Field(path string, value any) Where {
	return func(options *wire.ListOptions) { options.Fields[path] = value }
}

// List gives the objects of a watch that meet every where, sorted by key: those of one namespace, or
// with "" all. One that does not decode comes with an error, and the rest follow it.
func List[T any](cx *Context, watch, namespace string, where ...Where) iter.Seq2[Entry[T], error] {
	return func(yield func(Entry[T], error) bool) {
		options := wire.ListOptions{Namespace: namespace, Fields: Map{}}
		for _, narrow := range where {
			narrow(&options)
		}
		for {
			page, next, err := cx.listPage(watch, options)
			if err != nil {
				yield(Entry[T]{}, err)
				return
			}
			for _, listed := range page {
				entry := Entry[T]{Key: listed.Key}
				err := decodeEntry(watch, listed.Key, listed.Object, &entry.Object)
				if !yield(entry, err) {
					return
				}
			}
			if next == "" {
				return
			}
			options.After = next
		}
	}
}

// ListOwned is [List] for the objects that this event's object owns.
func ListOwned[T any](cx *Context, watch string, where ...Where) iter.Seq2[Entry[T], error] {
	owner, err := cx.eventObject("a list of owned objects")
	if err != nil {
		return func(yield func(Entry[T], error) bool) { yield(Entry[T]{}, err) }
	}
	return List[T](cx, watch, "", append([]Where{OwnedBy(owner.Metadata.UID)}, where...)...)
}

func (cx *Context) listPage(watch string, options wire.ListOptions) (page []wire.Entry, next string, err error) {
	text, err := codec.Encode(options)
	if err != nil {
		return nil, "", err
	}
	if err := cx.nameReader(); err != nil {
		return nil, "", err
	}
	return cx.host.ListPage(watch, text)
}

// nameReader comes before each read, so that an event that reads nothing costs no call.
func (cx *Context) nameReader() error {
	if !cx.mustNameReader {
		return nil
	}
	cx.mustNameReader = false
	return cx.host.ReadFor(cx.ID)
}

// Enqueue has a key delivered again: how a change to one object reaches those joined with it.
func (cx *Context) Enqueue(watch, key string) error {
	return cx.host.Enqueue(watch, key)
}

func decodeEntry(watch, key, object string, into any) error {
	if err := codec.Decode(object, into); err != nil {
		return fmt.Errorf("%s %s: %w", watch, key, err)
	}
	return nil
}
