package quotaapi

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(amount)}
}

func TestKeysHaveTheirStoredForm(t *testing.T) {
	for key, write := range map[Key]Write{
		"pods/shop/web":         {Resource: Pods, Namespace: "shop", Name: "web"},
		"jobs.batch/shop/web/7": {schema.GroupResource{Group: "batch", Resource: "jobs"}, "shop", "web", "7"},
	} {
		if write.Key() != key || key.Write() != write || key.IsAllowance() {
			t.Errorf("%s: got %s and %+v", key, write.Key(), key.Write())
		}
	}
	if key := AllowanceKey("x"); key != "allowances.gavel.dev//x" || !key.IsAllowance() {
		t.Errorf("got %s", key)
	}
}

// Of 10, 4 are used, and each case adds reservations. The demand is for 4.
func TestWhetherADemandFits(t *testing.T) {
	const own = "pods/shop/web"
	for name, c := range map[string]struct {
		reservations                          map[Key]Reservation
		fits, certainlyFits, butForAllowances bool
	}{
		"exactly":                       {map[Key]Reservation{"pods/a/b": {Amount: cpu("2")}}, true, true, true},
		"not beside a reservation":      {map[Key]Reservation{"pods/a/b": {Amount: cpu("2001m")}}, false, false, false},
		"beside what is counted":        {map[Key]Reservation{"pods/a/b": {Amount: cpu("5"), Counted: cpu("3")}}, true, true, true},
		"but for a provisional one":     {map[Key]Reservation{"pods/a/b": {Amount: cpu("3"), Provisional: true}}, false, true, false},
		"but for an allowance":          {map[Key]Reservation{AllowanceKey("x"): {Amount: cpu("3"), Provisional: true}}, false, true, true},
		"a retry, into a full quota":    {map[Key]Reservation{own: {Amount: cpu("4")}, "pods/a/b": {Amount: cpu("9")}}, true, true, true},
		"a larger retry, into the same": {map[Key]Reservation{own: {Amount: cpu("3")}, "pods/a/b": {Amount: cpu("9")}}, false, false, false},
	} {
		quota := &Quota{Status: Status{Total: corev1.ResourceQuotaStatus{Used: cpu("4")}, Reservations: c.reservations}}
		demand := Demand{own, cpu("4"), cpu("10")}
		if got := [...]bool{quota.Excess(demand) == "", quota.CertainExcess(demand) == "", quota.FitsButForAllowances(demand)}; got != [...]bool{c.fits, c.certainlyFits, c.butForAllowances} {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestADenialIsWordedAsKubernetesDoes(t *testing.T) {
	quota := &Quota{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
	quota.Status.Total.Used, quota.Status.Reservations = cpu("4"), map[Key]Reservation{"pods/a/b": {Amount: cpu("500m")}}
	const want = "exceeded quota: team, requested: cpu=1, used: cpu=4500m, limited: cpu=5 (used includes cpu=500m reserved for recent writes)"
	if got := quota.Excess(Demand{"pods/a/c", cpu("1"), cpu("5")}); got != want {
		t.Errorf("got %s", got)
	}
}

func TestWhichResourceUsesAName(t *testing.T) {
	for name, want := range map[corev1.ResourceName]string{
		"limits.cpu": "pods", "hugepages-2Mi": "pods", "requests.nvidia.com/gpu": "pods", "services.nodeports": "services", "secrets": "secrets",
		"count/jobs.batch": "jobs.batch", "gold.storageclass.storage.k8s.io/requests.storage": "persistentvolumeclaims",
		"gpu.deviceclass.resource.k8s.io/devices": "resourceclaims.resource.k8s.io",
		"limits.nvidia.com/gpu":                   "", "count/events": "", "count/Jobs": "", "gold.storageclass.storage.k8s.io/pods": "", "cpus": "",
	} {
		if got, known := ResourceOf(name); known != (want != "") || known && got.String() != want {
			t.Errorf("%s: got %s and %v, want %q", name, got, known, want)
		}
	}
}

func TestASelectorNeedsBothItsPartsToMatch(t *testing.T) {
	team, owner := map[string]string{"team": "a"}, map[string]string{"owner": "Ann O'Neil"}
	selects, err := Selector{Labels: &metav1.LabelSelector{MatchLabels: team}, Annotations: owner}.Compile()
	if err != nil {
		t.Fatal(err)
	}
	if !selects(&metav1.ObjectMeta{Labels: team, Annotations: owner}) || selects(&metav1.ObjectMeta{Labels: team}) || selects(&metav1.ObjectMeta{Annotations: owner}) {
		t.Error("one part was enough, or both were not")
	}
	if _, err := (Selector{}).Compile(); err == nil {
		t.Error("a selector with neither part compiled")
	}
}
