package server_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

const (
	controllerManager = "system:kube-controller-manager"

	cleanPod      = "containers: [{name: app, image: 'shop/web:1'}]"
	hostPIDPod    = "hostPID: true, " + cleanPod
	privilegedPod = "containers: [{name: app, image: 'shop/web:1', securityContext: {privileged: true}}]"
)

// baseline and celRule write a Rule named r, with more of its spec in YAML flow style.
func baseline(spec string) string {
	return strings.Replace(rule("r", "settings: {level: baseline}, "+spec), "scripted", "pod-security", 1)
}

func celRule(spec string) string { return strings.Replace(rule("r", spec), "scripted", "cel", 1) }

func onPodSpec(validation string) string {
	return "settings: {appliesTo: podSpec, validations: [" + validation + "]}, "
}

func writesOf(more string, kinds ...workload.Kind) string {
	var written []string
	for _, kind := range kinds {
		written = append(written, fmt.Sprintf("{apiGroups: [%q], apiVersions: [%s], resources: [%s], operations: [CREATE, UPDATE], %s}", kind.Group, kind.Version, kind.Resource, more))
	}
	return "match: {resourceRules: [" + strings.Join(written, ", ") + "]}, "
}

func exceptAgent(kind workload.Kind, spec string) string {
	return exception("e", "rules: [r], "+writesOf("resourceNames: [agent]", kind)+spec)
}

func withPodRules(t *testing.T, policies ...string) *server.Server {
	t.Helper()
	return servertest.New(t, strings.Join(policies, ""), podsecurity.New(), cel.New())
}

// stored is an object of the namespace shop.
type stored struct {
	*unstructured.Unstructured
	kind workload.Kind
}

func decode(kind workload.Kind, text []byte) stored {
	decoded := &unstructured.Unstructured{}
	if err := decoded.UnmarshalJSON(text); err != nil {
		panic(err)
	}
	if err := defaults.Apply(decoded.Object); err != nil {
		panic(err)
	}
	return stored{decoded, kind}
}

// newWorkload has the label app: NAME on its pods alone.
func newWorkload(kind workload.Kind, name, podSpec string) stored {
	body := fmt.Sprintf("metadata: {labels: {app: %s}}, spec: {%s}", name, podSpec)
	for _, key := range slices.Backward(kind.Template) {
		body = key + ": {" + body + "}"
	}
	return decode(kind, []byte(object(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: shop, uid: uid-%[3]s}, %s}",
		kind.GroupVersion(), kind.Kind, name, body)).GetJson()))
}

func (s stored) json() string {
	text, err := json.Marshal(s.Object)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// with applies a merge patch, written in YAML.
func (s stored) with(patch string) stored {
	text, err := jsonpatch.MergePatch([]byte(s.json()), []byte(object("{"+patch+"}").GetJson()))
	if err != nil {
		panic(err)
	}
	return decode(s.kind, text)
}

func (s stored) withTemplate(patch string) stored {
	for _, key := range slices.Backward(s.kind.Template) {
		patch = key + ": {" + patch + "}"
	}
	return s.with(patch)
}

func (s stored) restarted() stored {
	return s.withTemplate("metadata: {annotations: {kubectl.kubernetes.io/restartedAt: today}}")
}

func (s stored) make(kind workload.Kind) stored {
	made, err := s.kind.Make(s.Unstructured, kind, workload.Instance{})
	if err != nil {
		panic(err)
	}
	made.SetUID(types.UID("uid-" + made.GetName()))
	return stored{made, kind}
}

// family lists the workload and all that is made from it, the pod last.
func (s stored) family() []stored {
	if child, makes := s.kind.Child(); makes {
		return append([]stored{s}, s.make(child).family()...)
	}
	return []stored{s}
}

func last(family []stored) stored { return family[len(family)-1] }

func (s stored) createdBy(user string, state ...stored) servertest.Request {
	request := servertest.Request{Object: s.json(), User: &gavelv1.User{Name: user}, Now: testTime}
	for _, each := range state {
		request.State += each.json() + "\n"
	}
	return request
}

func (s stored) updatedBy(user string, to stored, state ...stored) servertest.Request {
	request := to.createdBy(user, state...)
	request.OldObject = s.json()
	return request
}

// expectOutcome checks the verdict and the findings, as expect does.
func expectOutcome(t *testing.T, engine *server.Server, request servertest.Request, want ...string) *gavelv1.Decision {
	t.Helper()
	decision := servertest.Decide(t, engine, request).Decision
	return expect(t, &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Decision{Decision: decision}}, want[0], want[1:]...)
}

func expectMessage(t *testing.T, decision *gavelv1.Decision, part string) {
	t.Helper()
	if !slices.ContainsFunc(decision.GetFindings(), func(finding *gavelv1.Finding) bool { return strings.Contains(finding.GetMessage(), part) }) {
		t.Errorf("no finding says %q: %v", part, decision.GetFindings())
	}
}

var controlled = []workload.Kind{
	workload.Deployment, workload.StatefulSet, workload.DaemonSet, workload.Job, workload.CronJob, workload.ReplicaSet, workload.ReplicationController,
}
