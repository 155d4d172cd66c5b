package compat_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

func TestQuotaOpensWithItsReservations(t *testing.T) {
	var quota quotaapi.Quota
	must(t, json.Unmarshal(read(t, "quota.json"), &quota))
	amounts := func(list corev1.ResourceList) string { return quotaapi.Print(list, quotaapi.Names(list)) }
	equal(t, "used", amounts(quota.Status.Total.Used), "pods=14,requests.cpu=1400m")
	equal(t, "counted", []bool{quota.HasCounted("shop"), quota.HasCounted("web"), quota.HasCounted("other")}, []bool{true, true, false})
	held := map[quotaapi.Key]string{}
	for key, reservation := range quota.Status.Reservations {
		held[key] = amounts(reservation.Held())
	}
	create := func(namespace, name string) quotaapi.Key {
		return quotaapi.Write{Resource: quotaapi.Pods, Namespace: namespace, Name: name}.Key()
	}
	equal(t, "held", held, map[quotaapi.Key]string{
		quotaapi.AllowanceKey("2WDSHUUW2XVPY"): "pods=96,requests.cpu=9600m",
		create("shop", "first"):                "requests.cpu=200m",
		create("web", "lost"):                  "pods=1,requests.cpu=2",
	})

	demand := quotaapi.Demand{Key: create("shop", "new"), Amount: corev1.ResourceList{"requests.cpu": resource.MustParse("90")}, Limit: quota.Spec.Quota.Hard}
	if quota.Excess(demand) == "" || !quota.FitsButForAllowances(demand) {
		t.Error("only the allowance should keep 90 CPUs out")
	}

	// A replica writes back what it has read, so a field that it does not know would be lost.
	written, err := json.Marshal(&quota)
	must(t, err)
	var before, after struct{ Spec, Status map[string]any }
	must(t, json.Unmarshal(read(t, "quota.json"), &before))
	must(t, json.Unmarshal(written, &after))
	equal(t, "the quota, written back", after, before)
}

func TestQuotaReservationsStillDeny(t *testing.T) {
	const pod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "new", "namespace": "shop"},
		"spec": {"containers": [{"name": "app", "image": "registry.example.com/app:1", "resources": {"requests": {"cpu": "97"}}}]}}`
	gavel(t, "check -p policies --state quota.json --state namespaces.yaml -", pod, 1,
		"used: requests.cpu=3600m, limited: requests.cpu=100 (used includes requests.cpu=2200m reserved for recent writes)")
}

// A claim's name is a hash of its rule, domain and value, so a rule that worded them otherwise would
// claim a taken value anew. The adapter's own tests open the rest of the claim.
func TestRuleAsksForTheStoredClaims(t *testing.T) {
	type claimed struct{ Rule, Domain, Value string }
	var stored struct {
		Items []struct {
			Spec struct {
				claimed
				Holder struct{ Name string }
			}
		}
	}
	must(t, json.Unmarshal(read(t, "claims.json"), &stored))
	equal(t, "the number of claims", len(stored.Items), 2)
	engine, err := server.New(server.Options{Policies: []string{filepath.Join(frozen, "policies")}, Modules: modules()})
	must(t, err)
	log := records(t)
	for _, claim := range stored.Items {
		write := log[slices.IndexFunc(log, func(r *record.Record) bool { return r.Admission.GetName() == claim.Spec.Holder.Name })]
		request := &gavelv1.DecideRequest{Admission: write.Admission, Phase: write.Phase}
		for _, fact := range write.Facts {
			request.Facts = append(request.Facts, fact.Fact)
		}
		response, err := engine.Decide(t.Context(), request)
		must(t, err)
		var got []claimed
		for _, c := range response.GetDecision().GetClaims() {
			got = append(got, claimed{c.GetRule(), c.GetDomain(), c.GetValue()})
		}
		equal(t, "the claims of "+claim.Spec.Holder.Name, got, []claimed{claim.Spec.claimed})
	}
}
