package main

import (
	"errors"
	"iter"

	"informlet.dev/sdk"
	"informlet.dev/sdk/handler"
)

const request = "CertificateSigningRequest"

// operate makes the plugin a reconciler of Services, each of which does what its name says.
func operate(setup *handler.Setup) {
	setup.Batch = 10
	setup.Needs = []handler.Grant{handler.Subresources}
	setup.Watch(handler.Watch{APIVersion: "v1", Kind: "Pod", Lookup: true})
	setup.Watch(handler.Watch{APIVersion: "apps/v1", Kind: "Deployment", Lookup: true})
	setup.Watch(handler.Watch{APIVersion: "certificates.k8s.io/v1", Kind: request, Lookup: true})
	handler.Reconcile(setup, handler.Watch{APIVersion: "v1", Kind: "Service"}, handler.Reconciler[sdk.Object]{Reconcile: reconcile})
}

func reconcile(cx *handler.Context, service sdk.Object) error {
	switch service.Metadata.Name {
	case "list":
		return cx.Emit(Map{
			"field":    keys(handler.List[sdk.Object](cx, "Pod", "", handler.Field("spec.nodeName", "far"))),
			"labelled": keys(handler.List[sdk.Object](cx, "Pod", "default", handler.LabelSelector("app in (web)"))),
			"owned":    keys(handler.ListOwned[sdk.Object](cx, "Pod")),
		})
	case "wait":
		found, err := cx.Get("Deployment", "default/late", &sdk.Object{})
		return errors.Join(err, cx.Emit(Map{"found": found}))
	}
	// Its own label wakes it once more.
	if service.Metadata.Labels["forced"] != "" {
		return nil
	}
	return write(cx)
}

func keys(entries iter.Seq2[handler.Entry[sdk.Object], error]) (found []string) {
	for entry, err := range entries {
		if err != nil {
			panic(err)
		}
		found = append(found, entry.Key)
	}
	return found
}

func write(cx *handler.Context) error {
	return errors.Join(
		cx.CreateOwned(copyNamed("once")),
		cx.Emit(Map{"exists": sdk.HasCode(cx.Create(copyNamed("once")), "exists")}),
		cx.ForceFields(cx.Watch, cx.Key, Map{"metadata": Map{"labels": Map{"forced": "yes"}}}),
		cx.Scale("Deployment", "default/web", 3),
		cx.Approve(request, "good", "Known", "It is ours"),
		cx.Deny(request, "bad", "Unknown", "It is not ours"),
		cx.Resize("Pod", "default/idle", "main", Map{"requests": Map{"cpu": "2"}}),
		cx.Evict("Pod", "default/idle"),
		cx.ReplaceStatus(Map{"new": 1}),
	)
}
