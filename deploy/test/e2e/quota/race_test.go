package quota_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	raceWrites = 200
	raceLimit  = 50
)

// A race is 200 writes over 4 namespaces, of which 50 fit.
type race struct {
	prepare func(*testing.T, *team)
	write   func(*team, int) error
	// stored counts the writes that took effect.
	stored func(*testing.T, *team) int
	// name is what the team's quota limits, and before is its usage before the race.
	name   corev1.ResourceName
	before int
}

func countPods(t *testing.T, m *team) int { return len(m.pods(t)) }

var (
	creates = race{
		prepare: func(t *testing.T, m *team) { m.limit(t, "pods: 50") },
		write:   (*team).createPod, stored: countPods, name: "pods",
	}
	// The second quota refuses writes that the first has already reserved for.
	overlapping = race{
		prepare: func(t *testing.T, m *team) {
			m.limit(t, "pods: 50")
			addQuota(t, m.name+"-half", fmt.Sprintf("{labels: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%s]}]}}",
				strings.Join(m.namespaces[:2], ",")), "cpu: 10")
		},
		write: (*team).createPod, name: "pods",
		stored: func(t *testing.T, m *team) int {
			if inHalf := len((&team{namespaces: m.namespaces[:2]}).pods(t)); inHalf > 10 {
				t.Errorf("%d pods are stored under the second quota, whose limit is 10", inHalf)
			}
			return countPods(t, m)
		},
	}
	resizes = race{
		prepare: func(t *testing.T, m *team) {
			must(t, errors.Join(concurrently(raceWrites, func(i int) error { return retryOnTooManyRequests(func() error { return m.createPod(i) }) })...))
			m.limit(t, "requests.cpu: 250")
		},
		write: func(m *team, i int) error {
			_, err := m.client.CoreV1().Pods(m.namespace(i)).Patch(ctx, podName(i), types.StrategicMergePatchType,
				[]byte(`{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"2"}}}]}}`), metav1.PatchOptions{}, "resize")
			return err
		},
		stored: func(t *testing.T, m *team) (resized int) {
			for _, pod := range m.pods(t) {
				resized += int(pod.Spec.Containers[0].Resources.Requests.Cpu().Value()) - 1
			}
			return resized
		},
		name: "requests.cpu", before: raceWrites,
	}
)

func (r race) start(m *team) []error {
	return concurrently(raceWrites, func(i int) error { return retryOnTooManyRequests(func() error { return r.write(m, i) }) })
}

func (r race) runWhole(t *testing.T) {
	m := newTeam(t, 4)
	r.prepare(t, &m)
	for _, err := range r.start(&m) {
		if err != nil && (!apierrors.IsForbidden(err) || wantDenial(err, "exceeded quota: "+m.name) != nil) {
			t.Errorf("a write failed for another reason than the quota: %v", err)
			break
		}
	}
	if stored := r.stored(t, &m); stored != raceLimit {
		t.Fatalf("%d writes were stored, want exactly %d", stored, raceLimit)
	}
	awaitLedger(t, m.name, r.name, r.before+raceLimit, 0)
}

// runKilling kills a replica once it has begun to reserve.
func (r race) runKilling(t *testing.T, d *deployment, victim int) {
	m := newTeam(t, 4)
	r.prepare(t, &m)
	replica := d.replicas[victim]
	var errs []error
	var writes sync.WaitGroup
	// The calls that are cut off leave reservations, for which the others would be told to retry until they expire.
	once := m.withoutRetries(t)
	writes.Go(func() { errs = concurrently(raceWrites, func(i int) error { return r.write(once, i) }) })
	eventually(t, func() error {
		if status := getQuota(t, m.name).Status; len(status.Reservations) == 0 && status.Epoch < 2 {
			return errors.New("nothing is reserved yet")
		}
		return nil
	})
	d.kill(replica)
	writes.Wait()
	d.addReplica()

	if slices.ContainsFunc(errs, apierrors.IsConflict) {
		t.Error("a client was answered 409")
	}
	stored := r.stored(t, &m)
	t.Logf("%d stored; %d calls were cut off", stored, len(slices.DeleteFunc(errs, func(err error) bool { return !apierrors.IsInternalError(err) })))
	if stored > raceLimit {
		t.Errorf("%d writes were stored, past the limit of %d", stored, raceLimit)
	}
	eventually(t, func() error {
		if used := getQuota(t, m.name).Status.Total.Used[r.name]; used.Value() != int64(r.before+stored) {
			return fmt.Errorf("used is %s with %d writes stored", &used, stored)
		}
		return nil
	})
}

// TestThreeReplicas runs with the default expiry, so nothing in it passes by waiting for one.
func TestThreeReplicas(t *testing.T) {
	d := startDeployment(t, policies, 3, "--recount-interval", "1s")
	startOtherWebhook(t)
	races := []struct {
		name string
		race
	}{{"creates", creates}, {"overlapping quotas", overlapping}, {"resizes", resizes}}

	for _, each := range races {
		for range runs(t) {
			t.Run(each.name+" store exactly the limit", each.runWhole)
		}
	}
	t.Run("every replica took part", func(t *testing.T) {
		for i, replica := range d.replicas {
			if replica.Adapter.Metric("gavel_ledger_commits_total") == 0 {
				t.Errorf("replica %d never used the ledger", i)
			}
		}
	})
	t.Run("quotas", func(t *testing.T) { testQuotas(t, d) })
	t.Run("claims", testClaims)
	t.Run("six pods in each of two namespaces under a limit of six", func(t *testing.T) {
		m := newTeam(t, 2)
		m.limit(t, "pods: 6")
		concurrently(12, m.createPod)
		if stored := countPods(t, &m); stored != 6 {
			t.Errorf("%d pods are stored", stored)
		}
	})
	t.Run("a quota that begins with allowances is filled exactly", func(t *testing.T) {
		for range runs(t) {
			testFillingUp(t, d)
		}
	})
	t.Run("creates far under the limit all pass during constant recounts", testConstantRecounts)

	for i, each := range races {
		for run := range runs(t) {
			t.Run(each.name+" stay within the limit when a replica is killed", func(t *testing.T) {
				victim := run % len(d.replicas)
				if (i+run)%3 == 0 {
					victim = slices.Index(d.replicas, d.leader(t))
				}
				each.runKilling(t, d, victim)
			})
		}
	}
	t.Run("a host is handed on while there is no leader", func(t *testing.T) {
		m := newTeam(t, 2)
		d.kill(d.leader(t))
		eventually(t, func() error { return createIngress(m.namespace(0), "first", m.name) })
		testHandover(t, m, "first", m.name)
	})
}

// testFillingUp sends creates in waves. On a slow machine they may be too far apart for an allowance, so it tries again.
func testFillingUp(t *testing.T, d *deployment) {
	const limit, wave, fromAllowances = 170, 45, "gavel_ledger_allowance_charges_total"
	before := d.sum(fromAllowances)
	eventually(t, func() error {
		m := newTeam(t, 4)
		m.limit(t, fmt.Sprint("pods: ", limit))
		for sent := 0; sent < limit; sent += wave {
			concurrently(wave, func(i int) error { return retryOnTooManyRequests(func() error { return m.createPod(sent + i) }) })
		}
		if stored := countPods(t, &m); stored != limit {
			t.Fatalf("%d pods are stored, want exactly %d", stored, limit)
		}
		awaitLedger(t, m.name, "pods", limit, 0)
		if d.sum(fromAllowances) == before {
			return errors.New("no allowance was spent")
		}
		return nil
	})
}

// testConstantRecounts sends 40 creates at a time until several recounts have written in between.
func testConstantRecounts(t *testing.T) {
	m := newTeam(t, 2)
	m.limit(t, "pods: 100k")
	created, counted := 0, getQuota(t, m.name).Status.Epoch
	eventually(t, func() error {
		must(t, errors.Join(concurrently(40, func(i int) error { return m.createPod(created + i) })...))
		created += 40
		if getQuota(t, m.name).Status.Epoch < counted+3 {
			return errors.New("too few recounts were stored during the creates")
		}
		return nil
	})
	awaitLedger(t, m.name, "pods", created, 0)
}
