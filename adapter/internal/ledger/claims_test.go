package ledger

import (
	"context"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/claims"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func holderOf(host, name string) pod {
	holder := newPod("left", name, 0)
	holder.Host = host
	return holder
}

// slowClaims answers each create a while after it has stored it.
type slowClaims struct {
	storage.Store[*claims.ValueClaim]
}

func (s slowClaims) Create(ctx context.Context, claim *claims.ValueClaim) (*claims.ValueClaim, error) {
	created, err := s.Store.Create(ctx, claim)
	if late := after(ctx, 300*time.Millisecond); late != nil {
		return nil, late
	}
	return created, err
}

func TestAWriteThatRunsOutOfTimeLeavesNoClaim(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		r.claimer = claims.NewClaimer(r.env, slowClaims{r.claims})
		decision := &gavelv1.Decision{Allowed: true}
		for i := range 100 {
			decision.Claims = append(decision.Claims, &gavelv1.Claim{Rule: "rule", Value: fmt.Sprint(i)})
		}
		wantRefusal(t, r.commit(t.Context(), newPod("left", "web", 0).admission(), decision), true, "could not claim a value")
		time.Sleep(time.Second)
		if left := r.claims.cached(); len(left) > 0 || len(w.claims) == 0 {
			t.Errorf("%d of %d claims are left", len(left), len(w.claims))
		}
	})
}

func TestAValueIsHandedOnThoughItsHoldersDeletionIsSeenLate(t *testing.T) {
	withReplica(t, func(t *testing.T, _ *world, r *replica) {
		first := holderOf("x", "first")
		mustAdmit(t, r, first)
		time.AfterFunc(300*time.Millisecond, func() {
			deleted := &informers.Object{}
			deleted.UID = first.UID
			r.claimer.HolderChanged(pods.GroupResource(), informers.Event[informers.Object]{Type: watch.Deleted, Object: deleted})
		})
		mustAdmit(t, r, holderOf("x", "second"))
	})
}

func TestAnotherRulesFailureDoesNotHoldUpAClaim(t *testing.T) {
	withReplica(t, func(t *testing.T, w *world, r *replica) {
		first := holderOf("x", "first")
		mustAdmit(t, r, first)
		first.Host = ""
		w.do(func() { w.store(first) })
		r.server.Decider = troubledMeter{failing: "other"}
		mustAdmit(t, r, holderOf("x", "second"))
	})
}

// No object has the value, so whoever looks after the claim deletes it.
func TestWhoseClaimsAnInstallationDeletes(t *testing.T) {
	const own = installation.DefaultName
	for name, c := range map[string]struct {
		owner, rule        string
		pending, isDeleted bool
	}{
		"its own, of a rule that was removed":        {owner: own, rule: "removed", isDeleted: true},
		"another's":                                  {owner: "other", rule: "theirs", pending: true},
		"another's, of a rule of the same name":      {owner: "other", rule: "rule"},
		"another's expired write, of such a rule":    {owner: "other", rule: "rule", pending: true, isDeleted: true},
		"an earlier release's, of a rule it has":     {rule: "rule", isDeleted: true},
		"an earlier release's, of some other's rule": {rule: "theirs"},
	} {
		t.Run(name, func(t *testing.T) {
			withReplica(t, func(t *testing.T, _ *world, r *replica) {
				mustAdmit(t, r, holderOf("x", "first"))
				claim := r.claims.cached()[0]
				if claim.Labels[installation.Label] != own {
					t.Errorf("a new claim has the labels %v", claim.Labels)
				}
				if claim.Labels[installation.Label], claim.Spec.Rule = c.owner, c.rule; !c.pending {
					claim.Spec.Pending = nil
				}
				controller := claims.NewController(r.claimer, nil)
				for range 2 {
					if _, err := controller.Reconcile(t.Context(), claim); err != nil {
						t.Fatal(err)
					}
					time.Sleep(DefaultExpiry + time.Second)
				}
				if isDeleted := len(r.claims.cached()) == 0; isDeleted != c.isDeleted {
					t.Errorf("deleted: %v", isDeleted)
				}
			})
		})
	}
}
