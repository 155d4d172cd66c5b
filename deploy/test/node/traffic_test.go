//go:build node

package node_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

const (
	goodWriters = 3
	writePause  = 50 * time.Millisecond
)

// traffic is a steady flow of writes that every policy set of the test admits, and of writes that every one denies.
type traffic struct {
	cluster *cluster
	// enforced is true from the return of gavel status --wait until an uninstall begins.
	enforced atomic.Bool

	mutex sync.Mutex
	tally tally
}

// tally is what happened since the last step ended.
type tally struct {
	good, bad, badAdmitted int
	slowest                time.Duration
	failures               []failure
}

type failure struct {
	sent time.Time
	err  error
}

func startTraffic(t *testing.T, c *cluster) *traffic {
	flow := &traffic{cluster: c}
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	repeat := func(write func()) {
		writers.Go(func() {
			for t.Context().Err() == nil {
				write()
				time.Sleep(writePause)
			}
		})
	}
	for range goodWriters {
		repeat(flow.writeGood)
	}
	repeat(flow.writeBad)
	return flow
}

func (f *traffic) writeGood() {
	name, sent := "good-"+rand.String(12), time.Now()
	configMaps, wasEnforced := f.cluster.writer.CoreV1().ConfigMaps(writesNamespace), f.enforced.Load()
	stored, err := configMaps.Create(context.Background(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"host": name}}, metav1.CreateOptions{})
	took := time.Since(sent)
	if err == nil && stored.Annotations["seen"] == "" && wasEnforced && f.enforced.Load() {
		err = errors.New("it was stored without its mutation")
	} else if err == nil {
		err = configMaps.Delete(context.Background(), name, metav1.DeleteOptions{})
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.tally.good++
	f.tally.slowest = max(f.tally.slowest, took)
	if err != nil {
		f.tally.failures = append(f.tally.failures, failure{sent, err})
	}
}

func (f *traffic) writeBad() {
	wasEnforced := f.enforced.Load()
	bad := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "bad", Labels: map[string]string{"bad": "true"}}}
	_, err := f.cluster.writer.CoreV1().ConfigMaps(writesNamespace).Create(context.Background(), bad, dryRun)
	if !wasEnforced || !f.enforced.Load() {
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.tally.bad++; err == nil {
		f.tally.badAdmitted++
	}
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

// For how long after a step began good writes may fail.
const (
	never      time.Duration = -1
	throughout time.Duration = time.Hour
)

// step runs one part of the story, and judges the writes that were made meanwhile. A failed step ends the test.
func (f *traffic) step(t *testing.T, name string, mayFailFor time.Duration, act func(t *testing.T)) {
	t.Helper()
	passed := t.Run(name, func(t *testing.T) {
		began := time.Now()
		act(t)
		time.Sleep(time.Second) // For the writes in flight, and for what the step has set off.
		f.mutex.Lock()
		seen := f.tally
		f.tally = tally{}
		f.mutex.Unlock()

		summary := fmt.Sprintf("%d good writes, the slowest in %s; %d bad ones", seen.good, seen.slowest.Round(time.Millisecond), seen.bad)
		var last failure
		for _, failed := range seen.failures {
			if failed.sent.After(last.sent) {
				last = failed
			}
		}
		if last.err != nil {
			summary += fmt.Sprintf("; %d good writes failed, the last sent after %s: %v", len(seen.failures), last.sent.Sub(began).Round(time.Millisecond), last.err)
		}
		t.Log(summary)
		switch {
		case seen.badAdmitted > 0:
			t.Errorf("%d bad writes were admitted", seen.badAdmitted)
		case last.err != nil && (mayFailFor == never || last.sent.Sub(began) > mayFailFor):
			t.Errorf("good writes failed, the first with: %v", seen.failures[0].err)
		case seen.good == len(seen.failures) || f.enforced.Load() && seen.bad == 0:
			t.Error("no writes flowed")
		}
	})
	if !passed {
		t.FailNow()
	}
}
