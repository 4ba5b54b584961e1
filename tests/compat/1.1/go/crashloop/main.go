package main

import (
	"informlet.dev/sdk"
	"informlet.dev/sdk/handler"
)

type Pod struct {
	Status struct {
		ContainerStatuses []struct {
			Name  string
			State struct{ Waiting struct{ Reason string } }
		}
	}
}

func start(_ sdk.NoConfig, setup *handler.Setup) error {
	fields := []string{"status.containerStatuses.name", "status.containerStatuses.state.waiting.reason"}
	handler.On(setup, handler.Watch{APIVersion: "v1", Kind: "Pod", Fields: fields}, handler.Funcs[Pod]{Added: report})
	return nil
}

func report(cx *handler.Context, pod Pod) error {
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Waiting.Reason == "CrashLoopBackOff" {
			if err := cx.Emit(handler.Map{"pod": cx.Key, "container": container.Name}); err != nil {
				return err
			}
		}
	}
	return nil
}

var plugin = handler.Plugin[sdk.NoConfig]{Name: "crashloop", Init: start}

func init() { handler.Export(plugin) }

func main() {}
