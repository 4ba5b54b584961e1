package main

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"informlet.dev/sdk"
	"informlet.dev/sdk/handler"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type Schedule struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Every metav1.Duration
		Keep  int
		Job   batchv1.JobSpec
	}
	Status Status
}

type Status struct {
	LastRun metav1.Time `json:"lastRun,omitzero"`
	Active  []string    `json:"active,omitempty"`
}

//go:embed crd.yaml
var crd string

var plugin = handler.Plugin[sdk.NoConfig]{
	Name:    "schedule",
	Summary: "Starts a Job at a fixed interval, and keeps the last few",
	CRDs:    []string{crd},
	Allow: handler.Map{
		"apply": []handler.Map{{"apiVersion": "batch/v1", "kind": "Job"}},
		"patch": []handler.Map{{"apiVersion": "example.com/v1", "kind": "Schedule", "fields": []string{"status"}}},
	},
	Init: func(_ sdk.NoConfig, setup *handler.Setup) error {
		handler.Reconcile(setup, handler.Watch{APIVersion: "example.com/v1", Kind: "Schedule"}, handler.Reconciler[Schedule]{
			Owns:      []handler.Watch{{APIVersion: "batch/v1", Kind: "Job", Fields: []string{"status.conditions"}}},
			Reconcile: reconcile,
		})
		return nil
	},
}

func reconcile(cx *handler.Context, schedule Schedule) error {
	status := Status{LastRun: schedule.Status.LastRun}
	// Jobs are listed by name, and a name ends in a time, so the oldest comes first.
	var finished []batchv1.Job
	for job, err := range handler.ListOwned[batchv1.Job](cx, "Job") {
		if err != nil {
			return err
		}
		if slices.ContainsFunc(job.Object.Status.Conditions, isFinal) {
			finished = append(finished, job.Object)
		} else {
			status.Active = append(status.Active, job.Object.Name)
		}
	}
	var failures error
	for _, job := range finished[:max(0, len(finished)-schedule.Spec.Keep)] {
		failures = errors.Join(failures, cx.Delete(job))
	}

	every := schedule.Spec.Every.Duration
	due := cx.Now.Truncate(every)
	cx.RequeueAfter(due.Add(every).Sub(cx.Now))
	ready := handler.Condition{Type: "Ready", Status: "True", Reason: "OnTime"}
	if status.LastRun.Time.Before(due) {
		// A Job has the time in its name, so no run starts twice.
		if err := cx.CreateOwned(jobFor(schedule, due)); err == nil || sdk.HasCode(err, "exists") {
			status.LastRun = metav1.NewTime(due)
		} else {
			ready = handler.Condition{Type: "Ready", Status: "False", Reason: "Refused", Message: err.Error()}
			failures = errors.Join(failures, err)
		}
	}
	return errors.Join(failures, cx.SetStatus(status), cx.SetCondition(ready))
}

func isFinal(condition batchv1.JobCondition) bool {
	return condition.Status == corev1.ConditionTrue &&
		(condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed)
}

func jobFor(schedule Schedule, due time.Time) batchv1.Job {
	return batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", schedule.Name, due.Unix())},
		Spec:       schedule.Spec.Job,
	}
}

func init() { handler.Export(plugin) }

func main() {}
