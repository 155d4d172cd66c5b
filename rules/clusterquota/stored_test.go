package clusterquota

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	"github.com/gavel-policy/gavel/rules"
)

func parsed(t *testing.T, text string) *rules.Object {
	t.Helper()
	object, err := rules.ParseObject(text)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestAddingUpReservationsDecidesAsDecodingThemDoes(t *testing.T) {
	stored := parsed(t, `{"metadata":{"name":"q"},"spec":{"quota":{"hard":{"cpu":10}}},"status":{"total":{"used":{"cpu":1.5}},"reservations":{
		"pods/a/plain":{"amount":{"cpu":"500m"}}, "pods/a/number":{"amount":{"cpu":1,"pods":1}},
		"pods/a/counted":{"amount":{"cpu":"3"},"counted":{"cpu":"2"}}, "pods/a/provisional":{"amount":{"cpu":"4"},"provisional":true}}}}`)
	whole, err := rules.As[quotaapi.Quota](stored)
	if err != nil {
		t.Fatal(err)
	}
	denials := 0
	for _, own := range []quotaapi.Key{"pods/a/new", "pods/a/plain", "pods/a/counted", "pods/a/provisional"} {
		added, err := readQuota(stored, own)
		if err != nil {
			t.Fatal(err)
		}
		for cpu := range int64(12) {
			demand := quotaapi.Demand{Key: own, Amount: corev1.ResourceList{"cpu": *resource.NewQuantity(cpu, resource.DecimalSI)}, Limit: added.Spec.Quota.Hard}
			if got, want := added.CertainExcess(demand), whole.CertainExcess(demand); got != want {
				t.Errorf("%s asking %d: got %q, want %q", own, cpu, got, want)
			} else if got != "" {
				denials++
			}
		}
	}
	if denials == 0 {
		t.Error("nothing was denied")
	}
}

func TestAQuotaThatCannotBeReadNamesTheField(t *testing.T) {
	for text, field := range map[string]string{
		`{"spec":{"quota":{"hard":{"cpu":"lots"}}}}`: "spec",
		`{"status":[]}`: "status",
		`{"status":{"total":{"used":{"cpu":"lots"}}}}`:               "status.total.used: cpu",
		`{"status":{"reservations":{"k":"1"}}}`:                      "status.reservations[k]",
		`{"status":{"reservations":{"k":{"amount":{"cpu":["1"]}}}}}`: "status.reservations[k]: cpu",
	} {
		if _, err := readQuota(parsed(t, text), "own"); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
