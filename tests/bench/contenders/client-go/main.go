// The `pods` job on a client-go informer over protobuf, as most controllers are written.
//
// Usage: bench-client-go [-transform] NAMESPACE APP...
package main

import (
	"flag"
	"log"
	"os"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	transform := flag.Bool("transform", false, "keep only the fields that the job reads")
	flag.Parse()
	namespace, apps := flag.Arg(0), flag.Args()[1:]

	informer := cache.NewSharedIndexInformer(listWatch(namespace, apps), &core.Pod{}, 0, nil)
	if *transform {
		check(informer.SetTransform(slim))
	}
	sets := newAddressSets(namespace, apps)
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { sets.change(nil, podOf(pod)) },
		UpdateFunc: func(before, after any) { sets.change(podOf(before), podOf(after)) },
		DeleteFunc: func(pod any) { sets.change(podOf(pod), nil) },
	})
	check(err)

	never := make(chan struct{})
	go informer.Run(never)
	// cache.WaitForCacheSync would look only every 100 ms.
	for !handler.HasSynced() {
		time.Sleep(2 * time.Millisecond)
	}
	for range sets.hasChanges {
		check(sets.flush(os.Stdout))
	}
}

// One watch for all the apps, selected by the server.
func listWatch(namespace string, apps []string) *cache.ListWatch {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	check(err)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := coreclient.NewForConfig(config)
	check(err)
	return cache.NewFilteredListWatchFromClient(client.RESTClient(), "pods", namespace, func(options *meta.ListOptions) {
		options.LabelSelector = "app in (" + strings.Join(apps, ",") + ")"
	})
}

// slim gives a Pod with only the fields that the job reads.
func slim(object any) (any, error) {
	pod, isPod := object.(*core.Pod)
	if !isPod {
		return object, nil
	}
	kept := &core.Pod{
		ObjectMeta: meta.ObjectMeta{
			Name:              pod.Name,
			Namespace:         pod.Namespace,
			UID:               pod.UID,
			ResourceVersion:   pod.ResourceVersion,
			DeletionTimestamp: pod.DeletionTimestamp,
			Labels:            map[string]string{"app": pod.Labels["app"]},
		},
		Status: core.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs},
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == core.PodReady {
			kept.Status.Conditions = []core.PodCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	return kept, nil
}

func podOf(object any) *core.Pod {
	if tombstone, isTombstone := object.(cache.DeletedFinalStateUnknown); isTombstone {
		object = tombstone.Obj
	}
	return object.(*core.Pod)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
