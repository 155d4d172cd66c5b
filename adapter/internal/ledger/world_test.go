package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/claims"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The timings and limits that the quota package documents.
const (
	allowanceTurn   = 2 * time.Second
	allowanceLife   = 3 * time.Second
	allowanceGrowth = 8
	demandWindow    = time.Second
	matchWithin     = 4 * time.Second
	idleTimeout     = 2 * time.Second
	maxReservations = 1000
)

var (
	usualTerms = quota.TermsFor(DefaultExpiry - safeExpiry)
	pods       = kinds.Resource{Version: "v1", Kind: "Pod", Name: "pods", Namespaced: true}
	quotaKind  = &gavelv1.Kind{ApiVersion: "gavel.dev/v1", Kind: "ClusterResourceQuota"}
	// Two quotas overlap in the namespace "both".
	quotasOf = map[string][]string{"left": {"a"}, "both": {"a", "b"}, "right": {"b"}}
	limits   = map[string]int64{"a": 14, "b": 12}

	description = &gavelv1.DescribeResponse{
		Revision:  "r1",
		Interests: []*gavelv1.Interest{{Rule: "rule", SideEffects: true, Charges: true, Resources: []*gavelv1.ResourceRule{{Groups: []string{""}, Resources: []string{"pods"}}}}},
		Reads:     []*gavelv1.Read{{Kind: quotaKind, Ledger: true}},
		Prefetches: []*gavelv1.Prefetch{{
			Query: &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{Kind: quotaKind}}}, Resources: []string{"pods"},
		}},
	}
	errLost = errors.New("the connection was lost")
)

// pod uses CPU of its namespace's quotas, and may hold a host.
type pod struct {
	metav1.ObjectMeta `json:"metadata"`
	CPU               int64
	Host              string
}

func (p pod) object() storage.Object {
	text, _ := json.Marshal(p)
	return storage.Object{ObjectMeta: p.ObjectMeta, JSON: string(text)}
}

func (p pod) key() quotaapi.Key {
	return quotaapi.Write{Resource: pods.GroupResource(), Namespace: p.Namespace, Name: p.Name}.Key()
}

// effects is what a rule would return for a write that turns old into p.
func (p pod) effects(old pod) *gavelv1.Decision {
	decision := &gavelv1.Decision{Allowed: true}
	for _, name := range quotasOf[p.Namespace] {
		if p.CPU > old.CPU {
			decision.Charges = append(decision.Charges, &gavelv1.Charge{
				Rule: "rule", Ledger: &gavelv1.Ledger{Kind: quotaKind, Name: name, Uid: name, Generation: 1},
				Amount: map[string]string{"cpu": fmt.Sprint(p.CPU - old.CPU)}, Limit: map[string]string{"cpu": fmt.Sprint(limits[name])},
			})
		}
	}
	if p.Host != "" && p.Host != old.Host {
		decision.Claims = []*gavelv1.Claim{{Rule: "rule", Value: p.Host, SharedInNamespace: isShared(p.Host)}}
	}
	return decision
}

func isShared(host string) bool { return host == "shared" }

// podMeter is a server that only measures pods.
type podMeter struct{ gavel.Decider }

func (podMeter) Decide(_ context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	var measured pod
	err := json.Unmarshal([]byte(request.GetAdmission().GetObject().GetJson()), &measured)
	return &gavelv1.DecideResponse{Revision: "r1", Outcome: &gavelv1.DecideResponse_Decision{Decision: measured.effects(pod{})}}, err
}

// world is an API server's storage. It checks the ledger's promises after every change.
type world struct {
	mu      sync.Mutex
	version int
	pods    map[types.NamespacedName]pod
	// These keep every version, the latest last, for stale reads.
	quotas     map[string][]*quotaapi.Quota
	claims     map[string][]*claims.ValueClaim
	violations []string
	// created has every pod that was ever stored.
	created []pod
	// empty has more namespaces of quota a.
	empty []string
	// lists and podsRead count the lists of pods, and the pods that were listed or got.
	lists, podsRead int
}

func newWorld() *world {
	w := &world{pods: map[types.NamespacedName]pod{}, quotas: map[string][]*quotaapi.Quota{}, claims: map[string][]*claims.ValueClaim{}}
	for name, limit := range limits {
		w.quotas[name] = []*quotaapi.Quota{{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Generation: 1, ResourceVersion: w.nextVersion()},
			Spec: quotaapi.Spec{
				Selector: quotaapi.Selector{Labels: &metav1.LabelSelector{MatchLabels: map[string]string{name: "yes"}}},
				Quota:    corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"cpu": *quantity.NewQuantity(limit, quantity.DecimalSI)}},
			},
		}}
	}
	return w
}

func (w *world) nextVersion() string {
	w.version++
	return strconv.Itoa(w.version)
}

func (w *world) do(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	for name, limit := range limits {
		if stored, used, reserved := w.balance(name); stored > used+reserved || stored > limit {
			w.violations = append(w.violations, fmt.Sprintf("quota %s: %d stored, %d used, %d reserved, limit %d", name, stored, used, reserved, limit))
		}
	}
	holders := map[string]pod{}
	for _, p := range w.pods {
		if other, taken := holders[p.Host]; taken && p.Host != "" && (!isShared(p.Host) || other.Namespace != p.Namespace) {
			w.violations = append(w.violations, fmt.Sprintf("host %s is held by %s and %s", p.Host, p.UID, other.UID))
		}
		holders[p.Host] = p
	}
}

// store creates or replaces a pod. The caller is inside do.
func (w *world) store(p pod) {
	name := types.NamespacedName{Namespace: p.Namespace, Name: p.Name}
	if p.ResourceVersion = w.nextVersion(); w.pods[name].UID == "" {
		w.created = append(w.created, p)
	}
	w.pods[name] = p
}

func (w *world) balance(quota string) (stored, used, reserved int64) {
	for _, p := range w.pods {
		if slices.Contains(quotasOf[p.Namespace], quota) {
			stored += p.CPU
		}
	}
	status := latest(w.quotas[quota]).Status
	held := status.Reserved(nil)
	return stored, status.Total.Used.Cpu().Value(), held.Cpu().Value()
}

// latest is the zero value for an object that does not exist.
func latest[T any](versions []T) (last T) {
	if len(versions) > 0 {
		last = versions[len(versions)-1]
	}
	return last
}

// dice is a seeded source that goroutines can share.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, stream))} }

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

func (d *dice) percent(chance int) bool { return d.below(100) < chance }

func (d *dice) upTo(most time.Duration) time.Duration {
	return most / 1e6 * time.Duration(d.below(1e6))
}

// link is one process's connection to the world. A faulty one is slow, and loses requests and answers.
type link struct {
	world *world
	dice  *dice
	// stall is how long the process may stand still around a call.
	stall        time.Duration
	faulty, dead *atomic.Bool
}

func (l link) call(ctx context.Context, act func() error) (err error) {
	travel := func() error {
		if !l.faulty.Load() {
			return nil
		}
		delay := l.dice.upTo(40 * time.Millisecond)
		if l.dice.percent(4) {
			delay += l.dice.upTo(l.stall)
		}
		if time.Sleep(delay); l.dice.percent(2) {
			return errLost
		}
		return nil
	}
	// Like a real request, one that has been sent may take effect after its caller has given up.
	if l.dead.Load() || ctx.Err() != nil || travel() != nil {
		return errLost
	}
	l.world.do(func() { err = act() })
	if travel() != nil {
		return errLost
	}
	return err
}

func (l link) ByResource(context.Context, schema.GroupResource) (kinds.Resource, bool, error) {
	return pods, true, nil
}

func (l link) Get(ctx context.Context, _ kinds.Resource, namespace, name string) (stored storage.Object, err error) {
	err = l.call(ctx, func() error {
		p, exists := l.world.pods[types.NamespacedName{Namespace: namespace, Name: name}]
		if l.world.podsRead++; !exists {
			return apierrors.NewNotFound(pods.GroupResource(), name)
		}
		stored = p.object()
		return nil
	})
	return stored, err
}

func (w *world) namespaces() (all []storage.Object) {
	selected := maps.Clone(quotasOf)
	for _, name := range w.empty {
		selected[name] = []string{"a"}
	}
	for name, quotas := range selected {
		namespace := storage.Object{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1", Labels: map[string]string{}}}
		for _, quota := range quotas {
			namespace.Labels[quota] = "yes"
		}
		all = append(all, namespace)
	}
	return all
}

// GetMetadata is only asked for namespaces.
func (l link) GetMetadata(ctx context.Context, _ kinds.Resource, _, name string) (stored storage.Object, err error) {
	err = l.call(ctx, func() error {
		for _, stored = range l.world.namespaces() {
			if stored.Name == name {
				return nil
			}
		}
		return apierrors.NewNotFound(storage.Namespaces.GroupResource(), name)
	})
	return stored, err
}

func (l link) Count(ctx context.Context, _ kinds.Resource) (count int, known bool) {
	err := l.call(ctx, func() error {
		count = len(l.world.pods)
		return nil
	})
	return count, err == nil
}

func (l link) List(ctx context.Context, from kinds.Resource, namespace string, _ bool, visit func([]storage.Object) error) error {
	var page []storage.Object
	err := l.call(ctx, func() error {
		if from.Name == "namespaces" {
			page = l.world.namespaces()
			return nil
		}
		for p := range maps.Values(l.world.pods) {
			if p.Namespace == namespace || namespace == metav1.NamespaceAll {
				page = append(page, p.object())
			}
		}
		l.world.lists, l.world.podsRead = l.world.lists+1, l.world.podsRead+len(page)
		return nil
	})
	if err != nil {
		return err
	}
	return visit(page)
}

// table is a store in the world.
type table[T any, P storage.PointerTo[T]] struct {
	link
	versions map[string][]P
}

func (t table[T, P]) Get(ctx context.Context, name string) (value P, err error) {
	err = t.call(ctx, func() error {
		if value = latest(t.versions[name]); value == nil {
			return apierrors.NewNotFound(schema.GroupResource{}, name)
		}
		return nil
	})
	return value, err
}

// put stores a copy of next, or for nil deletes, if the object is still as it was read.
func (t table[T, P]) put(ctx context.Context, read, next P) (stored P, err error) {
	err = t.call(ctx, func() error {
		name := read.GetName()
		switch current := latest(t.versions[name]); {
		case current != nil && read.GetResourceVersion() == "":
			return apierrors.NewAlreadyExists(schema.GroupResource{}, name)
		case current == nil && read.GetResourceVersion() != "":
			return apierrors.NewNotFound(schema.GroupResource{}, name)
		case current != nil && current.GetResourceVersion() != read.GetResourceVersion():
			return apierrors.NewConflict(schema.GroupResource{}, name, errors.New("it has changed"))
		}
		if next != nil {
			stored = new(*next)
			stored.SetResourceVersion(t.world.nextVersion())
		}
		t.versions[name] = append(t.versions[name], stored)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

func (t table[T, P]) Create(ctx context.Context, value P) (P, error) { return t.put(ctx, value, value) }
func (t table[T, P]) Update(ctx context.Context, value P) (P, error) { return t.put(ctx, value, value) }

func (t table[T, P]) Remove(ctx context.Context, value P) error {
	_, err := t.put(ctx, value, nil)
	return err
}

// cached returns every object, while the link is faulty as it may have been some versions ago.
func (t table[T, P]) cached() (values []P) {
	t.world.do(func() {
		for _, name := range slices.Sorted(maps.Keys(t.versions)) {
			versions := t.versions[name]
			if t.faulty.Load() && t.dice.percent(25) {
				versions = versions[:max(1, len(versions)-t.dice.below(8))]
			}
			if value := latest(versions); value != nil {
				values = append(values, value)
			}
		}
	})
	return values
}

// replica is the ledger's real parts on a link.
type replica struct {
	*Ledger
	link       link
	registry   *prometheus.Registry
	recounter  *quota.Recounter
	tombstones *storage.Tombstones
	// A test may put another server in place, or another store for the reserver.
	server *struct{ gavel.Decider }
	store  *struct{ storage.Store[*quotaapi.Quota] }
	quotas table[quotaapi.Quota, *quotaapi.Quota]
	claims table[claims.ValueClaim, *claims.ValueClaim]
}

func newReplica(w *world, dice *dice, faulty *atomic.Bool, expiry time.Duration, terms quota.AllowanceTerms) *replica {
	admitting := link{world: w, dice: dice, stall: 3 * time.Second, faulty: faulty, dead: new(atomic.Bool)}
	background := admitting
	background.stall = 90 * time.Second
	r := &replica{
		server: &struct{ gavel.Decider }{podMeter{}},
		link:   admitting, registry: prometheus.NewRegistry(), tombstones: storage.NewTombstones(expiry),
		store:  &struct{ storage.Store[*quotaapi.Quota] }{table[quotaapi.Quota, *quotaapi.Quota]{admitting, w.quotas}},
		quotas: table[quotaapi.Quota, *quotaapi.Quota]{background, w.quotas},
		claims: table[claims.ValueClaim, *claims.ValueClaim]{admitting, w.claims},
	}
	r.Ledger = newLedger(Options{Expiry: expiry, Decider: r.server, Metrics: r.registry}, admitting, r.store, r.claims, terms)
	r.SetDescription(description)
	env := r.env
	env.Objects = background
	r.recounter = quota.NewRecounter(env, r.quotas, r.tombstones)
	return r
}

func (r *replica) reservationWrites() float64 {
	return testutil.ToFloat64(r.env.Writes.WithLabelValues("reservation", "stored"))
}

func (r *replica) allowanceCharges() float64 {
	families, _ := r.registry.Gather()
	for _, family := range families {
		if family.GetName() == "gavel_ledger_allowance_charges_total" {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	panic("the metric is not registered")
}

func (r *replica) recount(ctx context.Context) {
	r.recounter.Recount(ctx, r.plan.Load(), r.quotas.cached())
}

// countChanges goes by a watch that misses some changes, and may be so far behind as to show deleted pods.
func (r *replica) countChanges(ctx context.Context) {
	for _, cached := range r.quotas.cached() {
		changes, dice := quota.NewChanges(), r.link.dice
		r.link.world.do(func() {
			for _, p := range r.link.world.created {
				if dice.percent(70) {
					changes.Created[p.key()] = quota.Creation{UID: p.UID, Seen: time.Now().Add(-dice.upTo(2 * time.Second))}
					changes.Deleted.Insert(p.key())
				}
				if dice.percent(5) {
					changes.Modified[p.key()] = time.Time{}
				}
				if dice.percent(1) {
					changes.Namespaces[p.Namespace] = ""
				}
			}
		})
		r.recounter.CountChanges(ctx, r.plan.Load(), cached, changes)
	}
}

// admit commits the effects of a write that turns old, which is empty for a create, into next.
func (r *replica) admit(ctx context.Context, old, next pod) error {
	admission := next.admission()
	if old.UID != "" {
		admission.OldObject = gavelv1.JSONObject(old.object().JSON)
	}
	return r.commit(ctx, admission, next.effects(old))
}

func (p pod) admission() *gavelv1.Admission {
	return &gavelv1.Admission{
		Target: &gavelv1.Target{Version: "v1", Resource: "pods", Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "Pod"}}, Object: gavelv1.JSONObject(p.object().JSON),
	}
}

func (r *replica) commit(ctx context.Context, admission *gavelv1.Admission, decision *gavelv1.Decision) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return r.Commit(ctx, admission, decision)
}
