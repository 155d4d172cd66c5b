package clusterquota_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	quotamath "k8s.io/apiserver/pkg/quota/v1"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/moduletest"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/clusterquota"
)

// usageCase is one request, or one stored object, under a quota named q that starts at zero.
type usageCase struct {
	Name string
	corev1.ResourceQuotaSpec
	Object, OldObject *unstructured.Unstructured
	SubResource       string
	Recount           bool
	Used              corev1.ResourceList
	Denied            string
}

// TestRecordedUsage has what a ResourceQuota did on kube-apiserver 1.34.3.
func TestRecordedUsage(t *testing.T) {
	recorded, err := os.ReadFile("testdata/quota-usage.jsonl")
	must(t, err)
	runUsageCases(t, strings.Split(strings.TrimSpace(string(recorded)), "\n"))
}

// TestUsageCorners has model-labelled cases for what the recorded ones leave out.
func TestUsageCorners(t *testing.T) {
	written, err := os.ReadFile("testdata/usage-corners.yaml")
	must(t, err)
	runUsageCases(t, strings.Split(string(written), "\n---\n"))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDecider(t testing.TB, settings string) gavel.Decider {
	t.Helper()
	return moduletest.NewServer(t, clusterquota.New(), "{"+settings+"}")
}

func runUsageCases(t *testing.T, texts []string) {
	decider := newDecider(t, `countResources: ["*"]`)
	for _, text := range texts {
		var c usageCase
		must(t, yaml.Unmarshal([]byte(text), &c))
		t.Run(c.Name, func(t *testing.T) {
			decision, denied, used := c.decide(t, decider), "", corev1.ResourceList{}
			for _, finding := range decision.GetFindings() {
				denied += finding.GetMessage()
			}
			for _, charge := range decision.GetCharges() {
				amount, err := quotaapi.ParseAmounts(charge.GetAmount())
				must(t, err)
				quotaapi.AddTo(used, amount)
			}
			if want := quotamath.RemoveZeros(c.Used); denied != c.Denied || !quotamath.Equals(used, want) {
				t.Errorf("got %s, denied %q\nwant %s, denied %q",
					quotaapi.Print(used, quotaapi.Names(used)), denied, quotaapi.Print(want, quotaapi.Names(want)), c.Denied)
			}
		})
	}
}

func (c usageCase) decide(t *testing.T, decider gavel.Decider) *gavelv1.Decision {
	quota := quotaapi.Quota{Spec: quotaapi.Spec{Selector: quotaapi.Selector{Annotations: map[string]string{"team": "a"}}, Quota: c.ResourceQuotaSpec}}
	quota.SetGroupVersionKind(quotaapi.Kind)
	quota.Name, quota.Status.Total.Used = "q", quotaapi.Zeros(quotaapi.Names(c.Hard))
	stored, err := json.Marshal(quota)
	must(t, err)
	state := facts.NewFiles()
	must(t, state.Add(stored))
	must(t, state.Add([]byte(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"team-a","annotations":{"team":"a"}}}`)))

	wire := func(object *unstructured.Unstructured) *gavelv1.Object {
		must(t, defaults.Apply(object.Object))
		text, err := object.MarshalJSON()
		must(t, err)
		return gavelv1.JSONObject(string(text))
	}
	resource, _ := kinds.ByKind(c.Object.GroupVersionKind())
	request := &gavelv1.DecideRequest{
		Phase: gavelv1.Phase_PHASE_VALIDATE, Now: timestamppb.New(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)),
		Admission: &gavelv1.Admission{Namespace: "team-a", Object: wire(c.Object), Target: &gavelv1.Target{
			Group: resource.Group, Version: resource.Version, Resource: resource.Name, Subresource: c.SubResource,
			Kind: &gavelv1.Kind{ApiVersion: c.Object.GetAPIVersion(), Kind: c.Object.GetKind()},
		}},
	}
	if c.OldObject != nil {
		c.OldObject.SetResourceVersion("1")
		request.Admission.OldObject = wire(c.OldObject)
	}
	if c.Recount {
		request.Phase = gavelv1.Phase_PHASE_MEASURE
	}
	client := gavel.NewClient(decider, state)
	_, err = client.Describe(t.Context())
	must(t, err)
	result, err := client.Decide(t.Context(), request)
	must(t, err)
	if result.Rounds != 1 {
		t.Errorf("the decision took %d round trips", result.Rounds)
	}
	return result.Decision
}

func TestSettingsChooseWhatIsCharged(t *testing.T) {
	const (
		pod    = `{apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: %d}}}]}}`
		deploy = `{hard: {count/deployments.apps: 1}, object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: x}}}`
	)
	resize := fmt.Sprintf(`{hard: {cpu: 9}, subResource: resize, oldObject: `+pod+`, object: `+pod+`}`, 1, 2)
	for _, c := range []struct {
		settings, request string
		charges           int
	}{
		{"", resize, 1}, {"chargeResize: false", resize, 0},
		{"", deploy, 0}, {"countResources: [deployments.apps]", deploy, 1}, {"countResources: [jobs.batch]", deploy, 0},
	} {
		var request usageCase
		must(t, yaml.Unmarshal([]byte(c.request), &request))
		if decision := request.decide(t, newDecider(t, c.settings)); len(decision.GetCharges()) != c.charges || !decision.GetAllowed() {
			t.Errorf("with %q, a %s gave %v", c.settings, request.Object.GetKind(), decision)
		}
	}
}
