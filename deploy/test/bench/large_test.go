package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	admissionv1 "k8s.io/api/admission/v1"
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

// largeReview fills an object with copies of one part.
func largeReview(part string) []byte {
	count := largeBytes / (len(part) + 1)
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",
		"resource":{"group":"example.com","version":"v1","resource":"things"},"kind":{"group":"example.com","version":"v1","kind":"Thing"},
		"name":"large","object":{"metadata":{"name":"large"},"count":%d,"parts":[%s%s]}}}`, count, strings.Repeat(part+",", count-1), part)
}

// A caller sends one review. It is either judged, or told to try again.
type caller func() (judged bool, err error)

// BenchmarkFiftyLargeReviews sends 25 MB fifty times at once, and fails if a process ever holds 1 GiB.
func BenchmarkFiftyLargeReviews(b *testing.B) {
	// Gavel sets this itself in the chart's containers, which a benchmark cannot make.
	b.Setenv("GOMEMLIMIT", cmp.Or(os.Getenv("GOMEMLIMIT"), fmt.Sprint(chartLimitMiB<<20/10*8)))
	for _, shape := range []struct{ name, part string }{
		{"strings", `"` + strings.Repeat("x", 1_000_000) + `"`}, {"numbers", "0"}, {"objects", `{"a":{}}`},
	} {
		text := largeReview(shape.part)
		b.Run(shape.name+"/webhook", func(b *testing.B) {
			chain := startGavel(b, "", nil, "-p", harness.Policies(b, largePolicy))
			defer watchMemory(b, "adapter", chain.processes[0])()
			defer watchMemory(b, "server", chain.processes[1])()
			callAtOnce(b, func() (bool, error) {
				response, err := harness.Review(chain.address, fmt.Sprint("/validate?timeout=", largeTimeout), text)
				if err != nil {
					return false, err
				}
				return webhookJudged(response)
			})
		})
		b.Run(shape.name+"/grpc", func(b *testing.B) {
			server := harness.Serve(b, "-p", harness.Policies(b, largePolicy))
			parsed, err := review.Parse(text)
			must(b, err)
			address := server.Address("grpc")
			defer watchMemory(b, "server", server)()
			callAtOnce(b, func() (bool, error) { return callDirectly(b.Context(), address, parsed.Admission) })
		})
	}
}

func webhookJudged(response *admissionv1.AdmissionResponse) (bool, error) {
	switch {
	case !response.Allowed && strings.HasPrefix(response.Result.Message, "large: counted\n"):
		return true, nil
	case !response.Allowed && response.Result.Reason == metav1.StatusReasonTooManyRequests:
		return false, nil
	}
	return false, fmt.Errorf("a wrong answer: %v", response)
}

// callDirectly uses a connection of its own.
func callDirectly(ctx context.Context, address string, admission *gavelv1.Admission) (bool, error) {
	connection, err := gavel.Dial(address, gavel.DialOptions{})
	if err != nil {
		return false, err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, largeTimeout)
	defer cancel()
	response, err := connection.Decide(ctx, &gavelv1.DecideRequest{Admission: admission})
	if status.Code(err) == codes.DeadlineExceeded {
		return false, nil
	}
	if findings := response.GetDecision().GetFindings(); err == nil && (len(findings) != 1 || findings[0].GetMessage() != "counted") {
		err = fmt.Errorf("a wrong answer: %v", response)
	}
	return err == nil, err
}

func callAtOnce(b *testing.B, call caller) {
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
