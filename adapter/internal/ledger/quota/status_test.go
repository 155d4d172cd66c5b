package quota

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The list has one pod, web, at version 7 and using 2. Each reservation is for 3.
func TestWhatARecountMakesOfAReservation(t *testing.T) {
	cpu := func(text string) corev1.ResourceList { return corev1.ResourceList{"cpu": quantity.MustParse(text)} }
	for name, c := range map[string]struct {
		key                  quotaapi.Key
		uid                  types.UID
		afterList, isExpired bool
		wantHeld             int64
	}{
		"a create that is listed":                     {key: "pods/a/web", uid: "listed", afterList: true},
		"a create that is not":                        {key: "pods/a/new", uid: "new", wantHeld: 3},
		"a create of a name that another object has":  {key: "pods/a/web", uid: "other", wantHeld: 1},
		"a create whose object was seen deleted":      {key: "pods/a/new", uid: "deleted", afterList: true},
		"several creates of a name that is listed":    {key: "pods/a/web", wantHeld: 1},
		"an expired create":                           {key: "pods/a/new", isExpired: true},
		"an expired create that was renewed":          {key: "pods/a/new", isExpired: true, afterList: true, wantHeld: 3},
		"an update of the listed version":             {key: "pods/a/web/7", wantHeld: 3},
		"an update of an earlier version":             {key: "pods/a/web/6", afterList: true},
		"an update of a version later than the list":  {key: "pods/a/web/10", afterList: true, wantHeld: 3},
		"an update of an object that is gone":         {key: "pods/a/old/5"},
		"an update of an object newer than the list":  {key: "pods/a/new/9", afterList: true, wantHeld: 3},
		"an update of a version that has no ordering": {key: "pods/a/web/x", afterList: true, wantHeld: 3},
	} {
		t.Run(name, func(t *testing.T) {
			entry := quotaapi.Reservation{Amount: cpu("3"), UID: c.uid, Nonce: "first"}
			recount := count{
				earlier:   map[quotaapi.Key]earlierReservation{c.key: {entry.Nonce, c.isExpired}},
				members:   map[string]*member{"a": {objects: map[quotaapi.Key]objectUsage{"pods/a/web": {"listed", "7", cpu("2")}}}},
				isDeleted: func(uid types.UID) bool { return uid == "deleted" },
			}
			if c.afterList {
				entry.Nonce = "second"
			}
			kept := recount.outstanding(map[quotaapi.Key]quotaapi.Reservation{c.key: entry})
			if held := kept[c.key].Held(); held.Cpu().Value() != c.wantHeld {
				t.Errorf("%s is held, want %d", held.Cpu(), c.wantHeld)
			}
		})
	}
}

func chargingAll() *effects.Plan {
	everything, quotas := []string{"*"}, &gavelv1.ObjectQuery{Kind: &gavelv1.Kind{ApiVersion: "gavel.dev/v1", Kind: "ClusterResourceQuota"}}
	return effects.NewPlan(&gavelv1.DescribeResponse{
		Interests:  []*gavelv1.Interest{{SideEffects: true, Resources: []*gavelv1.ResourceRule{{Groups: everything, Resources: everything}}}},
		Prefetches: []*gavelv1.Prefetch{{Query: &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: quotas}}, Resources: everything}},
	})
}

func TestALimitOnLeasesIsCountedButNotCalledEnforced(t *testing.T) {
	const name = "count/leases.coordination.k8s.io"
	quota := &quotaapi.Quota{}
	quota.Spec.Quota.Hard = corev1.ResourceList{name: quantity.MustParse("1"), "count/jobs.batch": quantity.MustParse("1")}
	status := newCount(quota, chargingAll(), nil).status(quota.Status)
	enforced := meta.FindStatusCondition(status.Conditions, quotaapi.Enforced)
	if !strings.HasPrefix(enforced.Message, name) || strings.Contains(enforced.Message, "jobs") || len(status.Total.Used) != 2 {
		t.Errorf("got %+v", status)
	}
}

func TestALimitOutsideItsScopeIsNotCalledEnforced(t *testing.T) {
	quota := &quotaapi.Quota{}
	quota.Spec.Quota.Hard = corev1.ResourceList{"requests.storage": quantity.MustParse("1"), "requests.cpu": quantity.MustParse("1")}
	quota.Spec.Quota.Scopes = []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}
	enforced := meta.FindStatusCondition(newCount(quota, chargingAll(), nil).status(quota.Status).Conditions, quotaapi.Enforced)
	if enforced.Status != "False" || enforced.Reason != reasonOutOfScope || !strings.Contains(enforced.Message, "Terminating") || strings.Contains(enforced.Message, "cpu") {
		t.Errorf("got %+v", enforced)
	}
}
