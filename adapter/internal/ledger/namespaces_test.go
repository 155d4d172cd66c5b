package ledger

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/quota"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

func (w *world) addNamespaces(count int) {
	for i := range count {
		w.empty = append(w.empty, fmt.Sprint("empty-", i))
	}
}

func TestARecountReadsInProportionToWhatIsSelected(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		w.addNamespaces(40)
		w.stored(newPod("left", "web", 1))
		recount := func() (lists, podsRead int) {
			w.lists, w.podsRead = 0, 0
			r.recounter.Recount(t.Context(), r.plan.Load(), r.quotas.cached()[:1])
			return w.lists, w.podsRead
		}
		if lists, _ := recount(); lists != 1 {
			t.Errorf("%d lists in a cluster that has no other pods", lists)
		}
		for i := range 2000 {
			w.store(newPod("elsewhere", fmt.Sprint(i), 0))
		}
		if _, podsRead := recount(); podsRead != 1 {
			t.Errorf("%d pods were read, of which one is selected", podsRead)
		}
	})
}

// pickyStore refuses a status with listed or with packed namespaces.
type pickyStore struct {
	storage.Store[*quotaapi.Quota]
	ifListed, ifPacked error
}

func (s pickyStore) Update(ctx context.Context, quota *quotaapi.Quota) (*quotaapi.Quota, error) {
	if len(quota.Status.Namespaces) > 2 && s.ifListed != nil {
		return nil, s.ifListed
	} else if quota.Status.PackedNamespaces != nil && s.ifPacked != nil {
		return nil, s.ifPacked
	}
	return s.Store.Update(ctx, quota)
}

func TestHowAStatusHasItsNamespaces(t *testing.T) {
	tooLarge, unknownField := errors.New("etcdserver: request is too large"), apierrors.NewBadRequest(`unknown field "status.packedNamespaces"`)
	for name, c := range map[string]struct {
		namespaces, names int
		annotation        string
		wasListed         bool
		store             pickyStore
		want              string
	}{
		"a hundred":                           {namespaces: 100, want: "listed"},
		"more":                                {namespaces: 101, want: "packed"},
		"more, listed by an earlier release":  {namespaces: 200, wasListed: true, want: "listed"},
		"those, once the annotation says not": {namespaces: 200, wasListed: true, annotation: "false", want: "packed"},
		"more, which the annotation wants":    {namespaces: 200, annotation: "true", want: "listed"},
		"more, under an older CRD":            {namespaces: 200, store: pickyStore{ifPacked: unknownField}, want: "listed"},
		"a list that leaves no room":          {namespaces: 400, names: 50, wasListed: true, want: "packed"},
		"a list that etcd refuses":            {namespaces: 50, store: pickyStore{ifListed: tooLarge}, want: "packed"},
		"neither":                             {namespaces: 50, store: pickyStore{ifListed: tooLarge, ifPacked: unknownField}, want: "request is too large"},
	} {
		t.Run(name, func(t *testing.T) {
			withReplica(t, func(t *testing.T, w *world, r *replica) {
				w.addNamespaces(c.namespaces - 2)
				w.stored(newPod("left", "web", 3))
				stored := latest(w.quotas["a"])
				stored.Annotations = map[string]string{quotaapi.ListNamespacesAnnotation: c.annotation}
				for i := range c.names {
					stored.Spec.Quota.Hard[corev1.ResourceName(fmt.Sprint("requests.example.com/device-", i))] = resource.MustParse("1")
				}
				if c.wasListed {
					stored.Status.Namespaces = make([]quotaapi.NamespaceStatus, c.namespaces)
				}
				c.store.Store = r.quotas
				err := quota.NewRecounter(r.env, c.store, r.tombstones).Recount(t.Context(), r.plan.Load(), []*quotaapi.Quota{stored})["a"]

				status := latest(w.quotas["a"]).Status
				if err != nil {
					if counted := meta.FindStatusCondition(status.Conditions, quotaapi.Counted); counted.Status != "False" || !strings.Contains(counted.Message, c.want) {
						t.Errorf("got %v, and the condition %+v", err, counted)
					}
					return
				}
				shares, err := status.Shares()
				got := map[bool]string{true: "listed", false: "packed"}[status.PackedNamespaces == nil]
				if err != nil || got != c.want || len(shares) != c.namespaces || shares[len(shares)-1].Status.Used.Cpu().Value() != 3 {
					t.Errorf("%d namespaces are %s, the last as %v: %v", len(shares), got, latest(shares), err)
				}
				mustAdmit(t, r, newPod("left", "next", 1))
				outside := newPod("right", "web", 1)
				wantRefusal(t, r.commit(t.Context(), outside.admission(), newPod("left", "web", 1).effects(pod{})), true, "status unknown")
			})
		})
	}
}
