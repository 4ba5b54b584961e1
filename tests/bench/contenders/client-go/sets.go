package main

import (
	"bufio"
	"encoding/json"
	"io"
	"maps"
	"net"
	"slices"
	"sync"

	core "k8s.io/api/core/v1"
)

const port = "8080"

// addressSets keeps the addresses of each app's ready Pods up to date, one Pod at a time.
type addressSets struct {
	namespace string
	// hasChanges holds a value while there is something to flush.
	hasChanges chan struct{}

	lock sync.Mutex
	// counts tells, by app, how many Pods have each address.
	counts  map[string]map[string]int
	changed map[string]bool
}

func newAddressSets(namespace string, apps []string) *addressSets {
	sets := &addressSets{
		namespace:  namespace,
		hasChanges: make(chan struct{}, 1),
		counts:     map[string]map[string]int{},
		changed:    map[string]bool{},
	}
	for _, app := range apps {
		sets.counts[app] = map[string]int{}
		sets.markChanged(app)
	}
	return sets
}

// change takes the two states of a Pod. Either may be nil.
func (sets *addressSets) change(before, after *core.Pod) {
	sets.lock.Lock()
	defer sets.lock.Unlock()
	for _, address := range readyAddresses(after) {
		app := after.Labels["app"]
		sets.counts[app][address]++
		if sets.counts[app][address] == 1 {
			sets.markChanged(app)
		}
	}
	for _, address := range readyAddresses(before) {
		app := before.Labels["app"]
		sets.counts[app][address]--
		if sets.counts[app][address] == 0 {
			delete(sets.counts[app], address)
			sets.markChanged(app)
		}
	}
}

func (sets *addressSets) markChanged(app string) {
	sets.changed[app] = true
	select {
	case sets.hasChanges <- struct{}{}:
	default:
	}
}

// flush prints a record for each set that has changed.
func (sets *addressSets) flush(out io.Writer) error {
	type record struct {
		Target    string   `json:"target"`
		Addresses []string `json:"addresses"`
	}
	sets.lock.Lock()
	defer sets.lock.Unlock()
	buffer := bufio.NewWriter(out)
	for app := range sets.changed {
		addresses := slices.AppendSeq([]string{}, maps.Keys(sets.counts[app]))
		slices.Sort(addresses)
		if err := json.NewEncoder(buffer).Encode(record{app + "." + sets.namespace, addresses}); err != nil {
			return err
		}
	}
	clear(sets.changed)
	return buffer.Flush()
}

func readyAddresses(pod *core.Pod) []string {
	saysReady := func(condition core.PodCondition) bool {
		return condition.Type == core.PodReady && condition.Status == core.ConditionTrue
	}
	if pod == nil || pod.DeletionTimestamp != nil || pod.Status.Phase != core.PodRunning ||
		!slices.ContainsFunc(pod.Status.Conditions, saysReady) {
		return nil
	}
	var addresses []string
	for _, entry := range pod.Status.PodIPs {
		addresses = append(addresses, net.JoinHostPort(entry.IP, port))
	}
	return addresses
}
