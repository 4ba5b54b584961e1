package sdktest

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"informlet.dev/sdk"
	"informlet.dev/sdk/handler"
	"informlet.dev/sdk/internal/codec"
	"informlet.dev/sdk/internal/wire"
)

// cache has the objects of each watch, and what each key of a reconciler last read of them.
type cache struct {
	watches map[string]*watched
	reads   map[reader][]read
	// reader is the key whose reads are being noted, if any.
	reader *reader
}

type watched struct {
	handler.Watch
	// objects has the JSON of each key.
	objects map[string]string
}

type reader struct{ watch, key string }

type read struct {
	watch      string
	isOutdated func() bool
}

func newCache() *cache {
	return &cache{watches: map[string]*watched{}, reads: map[reader][]read{}}
}

func keyOf(object sdk.Object) string {
	return path.Join(object.Metadata.Namespace, object.Metadata.Name)
}

func (c *cache) add(watch handler.Watch) {
	c.watches[cmp.Or(watch.Name, watch.Kind)] = &watched{watch, map[string]string{}}
}

func (c *cache) checkWatch(watch string) error {
	if c.watches[watch] == nil {
		return &wire.Failure{Code: "invalid", Message: "the pipeline has no watch named " + watch}
	}
	return nil
}

// checkAbsent fails if a watch has an object of that kind and key.
func (c *cache) checkAbsent(text string) error {
	var object sdk.Object
	if err := codec.Decode(text, &object); err != nil {
		return err
	}
	for _, watch := range c.watches {
		if watch.Kind == object.Kind && watch.objects[keyOf(object)] != "" {
			return &wire.Failure{Code: "exists", Message: fmt.Sprintf("%s %s exists", object.Kind, keyOf(object))}
		}
	}
	return nil
}

// lookUp is a get that is not noted.
func (c *cache) lookUp(watch, key string) (string, error) {
	if err := c.checkWatch(watch); err != nil {
		return "", err
	}
	return c.watches[watch].objects[key], nil
}

func (c *cache) get(watch, key string) (string, error) {
	object, err := c.lookUp(watch, key)
	c.noteRead(watch, func() bool { return c.watches[watch].objects[key] != object })
	return object, err
}

func (c *cache) list(watch, options string) ([]wire.Entry, error) {
	query, err := parseQuery(options)
	if err = cmp.Or(c.checkWatch(watch), err); err != nil {
		return nil, err
	}
	find := func() (entries []wire.Entry) {
		objects := c.watches[watch].objects
		for _, key := range slices.Sorted(maps.Keys(objects)) {
			if query.matches(objects[key]) {
				entries = append(entries, wire.Entry{Key: key, Object: objects[key]})
			}
		}
		return entries
	}
	entries := find()
	c.noteRead(watch, func() bool { return !slices.Equal(find(), entries) })
	return entries, nil
}

func (c *cache) noteRead(watch string, isOutdated func() bool) {
	if c.reader != nil {
		c.reads[*c.reader] = append(c.reads[*c.reader], read{watch, isOutdated})
	}
}

// trackReadsOf forgets what the event's key has read, and notes its next reads unless it is deleted.
func (c *cache) trackReadsOf(event wire.Event) {
	next := reader{event.Watch, event.Key}
	delete(c.reads, next)
	if event.Change != wire.Deleted {
		c.reader = &next
	}
}

// outdatedReaders gives, in order, the keys that would now get another answer from that watch.
func (c *cache) outdatedReaders(watch string) (outdated []reader) {
	for reader, reads := range c.reads {
		if slices.ContainsFunc(reads, func(read read) bool { return read.watch == watch && read.isOutdated() }) {
			outdated = append(outdated, reader)
		}
	}
	slices.SortFunc(outdated, func(a, b reader) int {
		return cmp.Or(cmp.Compare(a.watch, b.watch), cmp.Compare(a.key, b.key))
	})
	return outdated
}
