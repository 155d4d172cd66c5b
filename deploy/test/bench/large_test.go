package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/deploy/test/internal/pss"
	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	largeBytes   = 25_000_000
	largeCallers = 50
	// chartLimitMiB is the memory limit of each of the chart's containers.
	chartLimitMiB = 1024
	// largeTimeout is the longest that an API server waits.
	largeTimeout = 30 * time.Second
)

// The policy reads the large part, and says whether it saw all of it.
const largePolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: large}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [things], operations: [CREATE]}]
  validations:
  - {expression: "size(object.parts) != object.count", message: counted}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: large}
spec: {policyName: large, validationActions: [Deny]}
`

// largeMutation adds a label to anything.
const largeMutation = `
apiVersion: gavel.dev/v1
kind: Rule
metadata: {name: label}
spec:
  module: cel
  match:
    resourceRules: [{apiGroups: ["*"], apiVersions: [v1], resources: ["*"], operations: [CREATE]}]
  settings:
    mutations:
    - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}"}}
`

// declinedMutation fails, in words that only Kubernetes' own patcher has.
const declinedMutation = `
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: atomic}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  mutations:
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{nodeSelector: {'a': 'b'}}}"}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: atomic}
spec: {policyName: atomic}
`

// largeCase is a review and the one right answer: a denial's message, or else a part of the patch.
type largeCase struct {
	name, policies string
	review         []byte
	phase          gavelv1.Phase
	denial, patch  string
}

func largeCases(b *testing.B) (cases []largeCase) {
	const mutate, label = gavelv1.Phase_PHASE_MUTATE, `{"seen":"yes"}`
	for _, shape := range []struct{ name, part string }{
		{"strings", `"` + strings.Repeat("x", 1_000_000) + `"`}, {"numbers", "0"}, {"objects", `{"a":{}}`},
	} {
		text := largeThing(shape.part)
		cases = append(cases, largeCase{"validate/" + shape.name, largePolicy, text, gavelv1.Phase_PHASE_VALIDATE, "counted", ""},
			largeCase{"mutate/" + shape.name, largeMutation, text, mutate, "", label})
	}
	// 1.4 MB is about the most that etcd stores.
	stored := largePod(1_400_000)
	return append(cases,
		largeCase{"mutate/pod", largeMutation, largePod(largeBytes), mutate, "", label},
		largeCase{"mutate/stored-pod", largeMutation, stored, mutate, "", label},
		largeCase{"mutate/stored-pod-five", readFile(b, mutations), stored, mutate, "", sidecar},
		largeCase{"mutate/stored-pod-declined", declinedMutation, stored, mutate, "atomic", ""})
}

func largeReview(group, resource, kind, members string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",
		"resource":{"group":%[1]q,"version":"v1","resource":%[2]q},"kind":{"group":%[1]q,"version":"v1","kind":%[3]q},"name":"large","namespace":%[4]q,
		"object":{"apiVersion":%[5]q,"kind":%[3]q,"metadata":{"name":"large","namespace":%[4]q},%[6]s}}}`, group, resource, kind, namespace, path.Join(group, "v1"), members)
}

// largeThing fills a custom resource with copies of one part.
func largeThing(part string) []byte {
	count := largeBytes / (len(part) + 1)
	return largeReview("example.com", "things", "Thing", fmt.Sprintf(`"count":%d,"parts":[%s%s]`, count, strings.Repeat(part+",", count-1), part))
}

// largePod fills a Pod with containers of 100 variables.
func largePod(size int) []byte {
	variables := make([]string, 100)
	for i := range variables {
		variables[i] = fmt.Sprintf(`{"name":"V%d","value":"%[1]d"}`, i)
	}
	env := strings.Join(variables, ",")
	containers := make([]string, size/(len(env)+100))
	for i := range containers {
		containers[i] = fmt.Sprintf(`{"name":"c%d","image":"registry.example.com/app:1","imagePullPolicy":"IfNotPresent","env":[%s]}`, i, env)
	}
	return largeReview("", "pods", "Pod", `"spec":{"containers":[`+strings.Join(containers, ",")+`]}`)
}

// A caller sends one review. It is either judged, or told to try again.
type caller func() (judged bool, err error)

// BenchmarkFiftyLargeReviews sends a large review fifty times at once, and fails if a process ever holds 1 GiB.
func BenchmarkFiftyLargeReviews(b *testing.B) {
	// Gavel sets this itself in the chart's containers, which a benchmark cannot make.
	b.Setenv("GOMEMLIMIT", cmp.Or(os.Getenv("GOMEMLIMIT"), fmt.Sprint(chartLimitMiB<<20/10*8)))
	for _, c := range largeCases(b) {
		b.Run(c.name+"/webhook", func(b *testing.B) {
			chain := startGavel(b, "", nil, "-p", harness.Policies(b, c.policies))
			defer watchMemory(b, "adapter", chain.processes[0])()
			defer watchMemory(b, "server", chain.processes[1])()
			callAtOnce(b, chain.processes[1], func() (bool, error) { return c.callWebhook(chain.address) })
		})
		b.Run(c.name+"/grpc", func(b *testing.B) {
			server := harness.Serve(b, "-p", harness.Policies(b, c.policies))
			parsed, err := review.Parse(c.review)
			must(b, err)
			address := server.Address("grpc")
			defer watchMemory(b, "server", server)()
			callAtOnce(b, server, func() (bool, error) { return c.callDirectly(b.Context(), address, parsed.Admission) })
		})
	}
}

func (c *largeCase) check(allowed bool, message, patch string) (judged bool, _ error) {
	if allowed != (c.denial == "") || !strings.Contains(message, c.denial) || !strings.Contains(patch, c.patch) {
		return false, fmt.Errorf("a wrong answer: allowed %t, message %.500q, patch %.500q", allowed, message, patch)
	}
	return true, nil
}

func (c *largeCase) callWebhook(address string) (bool, error) {
	route := "/validate"
	if c.phase == gavelv1.Phase_PHASE_MUTATE {
		route = "/mutate"
	}
	response, err := harness.Review(address, fmt.Sprint(route, "?timeout=", largeTimeout), c.review)
	if err != nil {
		return false, err
	}
	result := cmp.Or(response.Result, &metav1.Status{})
	if !response.Allowed && result.Reason == metav1.StatusReasonTooManyRequests {
		return false, nil
	}
	return c.check(response.Allowed, result.Message, string(response.Patch))
}

// callDirectly uses a connection of its own.
func (c *largeCase) callDirectly(ctx context.Context, address string, admission *gavelv1.Admission) (bool, error) {
	connection, err := gavel.Dial(address, gavel.DialOptions{})
	if err != nil {
		return false, err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, largeTimeout)
	defer cancel()
	response, err := connection.Decide(ctx, &gavelv1.DecideRequest{Admission: admission, Phase: c.phase})
	if status.Code(err) == codes.DeadlineExceeded {
		return false, nil
	} else if err != nil {
		return false, err
	}
	decision, message := response.GetDecision(), ""
	for _, finding := range decision.GetFindings() {
		message += finding.GetMessage()
	}
	return c.check(decision.GetAllowed(), message, decision.GetJsonPatch())
}

func callAtOnce(b *testing.B, server *harness.Process, call caller) {
	if judged, err := call(); !judged {
		b.Fatalf("one review alone was not judged: %v", err)
	}
	var total atomic.Int64
	for b.Loop() {
		var callers sync.WaitGroup
		for range largeCallers {
			callers.Go(func() {
				if judged, err := call(); err != nil {
					b.Error(err)
				} else if judged {
					total.Add(1)
				}
			})
		}
		callers.Wait()
	}
	b.ReportMetric(float64(total.Load())/float64(b.N), "judged/op")
	b.ReportMetric(cpuUntilIdle(server).Seconds(), "server-CPU-s-afterwards")
}

// cpuUntilIdle is the work that a process still does for callers who have gone.
func cpuUntilIdle(process *harness.Process) time.Duration {
	const interval = 200 * time.Millisecond
	first := process.CPUTime()
	for last := first; ; {
		time.Sleep(interval)
		now := process.CPUTime()
		if now-last < interval/20 {
			return now - first
		}
		last = now
	}
}

func watchMemory(b *testing.B, name string, process *harness.Process) (report func()) {
	peakMiB := pss.Watch(b, process.PID())
	return func() {
		b.ReportMetric(peakMiB(), name+"-peak-MiB")
		if peakMiB() >= chartLimitMiB {
			b.Errorf("the %s held %.0f MiB", name, peakMiB())
		}
	}
}
