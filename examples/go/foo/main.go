package main

import (
	_ "embed"
	"fmt"

	"informlet.dev/sdk"
	"informlet.dev/sdk/handler"
)

type Map = handler.Map

type Foo struct {
	sdk.Object
	Spec struct {
		Image    string
		Replicas int
	}
}

type Deployment struct {
	Status struct{ AvailableReplicas int }
}

//go:embed crd.yaml
var crd string

var plugin = handler.Plugin[sdk.NoConfig]{
	Name: "foo",
	CRDs: []string{crd},
	Allow: Map{
		"apply":  []Map{{"apiVersion": "apps/v1", "kind": "Deployment"}},
		"patch":  []Map{{"apiVersion": "example.com/v1", "kind": "Foo", "fields": []string{"status"}}},
		"events": true,
	},
	Init: func(_ sdk.NoConfig, setup *handler.Setup) error {
		handler.Reconcile(setup, handler.Watch{APIVersion: "example.com/v1", Kind: "Foo"}, handler.Reconciler[Foo]{
			Owns:      []handler.Watch{{APIVersion: "apps/v1", Kind: "Deployment"}},
			Reconcile: reconcile,
		})
		return nil
	},
}

func reconcile(cx *handler.Context, foo Foo) error {
	var owned Deployment
	existed, err := cx.Get("Deployment", cx.Key, &owned)
	if err != nil {
		return err
	}
	if err := cx.ApplyOwned(deploymentFor(foo)); err != nil {
		return err
	}
	if !existed {
		if err := cx.RecordEvent(handler.Normal, "Created", "Created the Deployment"); err != nil {
			return err
		}
	}

	available := owned.Status.AvailableReplicas
	err = cx.SetCondition(handler.Condition{
		Type:    "Ready",
		Status:  handler.StatusOf(available >= foo.Spec.Replicas),
		Reason:  "Replicas",
		Message: fmt.Sprintf("%d of %d replicas are available", available, foo.Spec.Replicas),
	})
	if err != nil {
		return err
	}
	return cx.SetStatus(Map{"availableReplicas": available})
}

func deploymentFor(foo Foo) Map {
	labels := Map{"example.com/foo": foo.Metadata.Name}
	pod := Map{"containers": []Map{{"name": "main", "image": foo.Spec.Image}}}
	return Map{
		"apiVersion": "apps/v1",
		"kind":       "Deployment",
		"spec": Map{
			"replicas": foo.Spec.Replicas,
			"selector": Map{"matchLabels": labels},
			"template": Map{"metadata": Map{"labels": labels}, "spec": pod},
		},
	}
}

func init() { handler.Export(plugin) }

func main() {}
