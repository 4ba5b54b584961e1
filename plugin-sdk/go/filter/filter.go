// Package filter is for plugins that decide which objects a handler sees.
package filter

import (
	"errors"
	"strings"

	"informlet.dev/sdk"
	"informlet.dev/sdk/internal/codec"
	"informlet.dev/sdk/internal/wire"
)

// Plugin is a filter whose settings are a C, as for a handler. It is asked about objects as a T.
type Plugin[C, T any] struct {
	Name    string
	Version string
	Summary string
	// Defaults holds for the settings that are not given.
	Defaults C
	// Init checks the settings, and fills in setup.
	Init func(config C, setup *Setup[T]) error
}

// Setup is what a filter asks of the host.
type Setup[T any] struct {
	// Pipeline is there to be read.
	Pipeline sdk.Pipeline `json:"-"`
	// Keep reports whether the handler sees the object. After an error the handler keeps what it has
	// of the object, and the object is tried again.
	Keep func(cx *Context, object T) (bool, error) `json:"-"`
	// Fields has the paths that Keep reads. With nil the host must keep whole objects in memory.
	Fields []string `json:"fields,omitzero"`
	// Deprecated: Return an error from Init. Any entry here fails Init in the same way.
	Mistakes []string `json:"-"`
}

// Context says which object a filter is asked about.
type Context struct {
	// Watch is the name of its watch.
	Watch string
	// Key is namespace/name, or name for a kind that has no namespace.
	Key string
	sdk.Metrics
}

// Instance is a filter that has started. It is for the SDK's own packages.
type Instance struct {
	// Answer is that of `init`.
	Answer string
	Keep   func(candidate wire.Candidate) (bool, error)
}

var exported interface {
	describe() string
	Start(host wire.MetricsHost, config, context string) (Instance, error)
}

// Export makes plugin the program's plugin. Call it in an init function: main never runs.
func Export[C, T any](plugin Plugin[C, T]) {
	exported = plugin
}

func (p Plugin[C, T]) describe() string {
	return codec.MustEncode(codec.Description{
		Name:    p.Name,
		Version: p.Version,
		Summary: p.Summary,
		Config:  codec.Schema(p.Defaults),
	})
}

// Start is for the SDK's own packages.
func (p Plugin[C, T]) Start(host wire.MetricsHost, config, context string) (Instance, error) {
	settings, err := codec.Config(config, p.Defaults)
	if err != nil {
		return Instance{}, err
	}
	var setup Setup[T]
	if err := codec.Decode(context, &setup.Pipeline); err != nil {
		return Instance{}, err
	}
	if err := p.Init(settings, &setup); err != nil {
		return Instance{}, err
	}
	if len(setup.Mistakes) > 0 {
		return Instance{}, errors.New(strings.Join(setup.Mistakes, "; "))
	}
	if setup.Keep == nil {
		return Instance{}, errors.New("the filter's Init did not set Keep")
	}
	keep := func(candidate wire.Candidate) (bool, error) {
		var object T
		if err := codec.Decode(candidate.Object, &object); err != nil {
			return false, err
		}
		return setup.Keep(&Context{candidate.Watch, candidate.Key, sdk.NewMetrics(host)}, object)
	}
	return Instance{Answer: codec.MustEncode(setup), Keep: keep}, nil
}
