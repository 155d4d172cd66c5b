package mainpath_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gavel-policy/gavel/deploy/internal/harness"
)

func reviewOf(resource, kind, object string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"u1","operation":"CREATE",
		"resource":{"version":"v1","resource":%q},"kind":{"version":"v1","kind":%q},"namespace":"default","name":"probe","object":%s}}`, resource, kind, object)
}

func forbiddenConfigMap(data string) []byte {
	return reviewOf("configmaps", "ConfigMap", `{"metadata":{"name":"probe","labels":{"forbidden":""}},"data":`+data+`}`)
}

func ofSize(bytes int) string { return `{"a":"` + strings.Repeat("x", bytes) + `"}` }

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestReviewsOfEveryShapeGetAnAnswer(t *testing.T) {
	dev := harness.Dev(t, "-p", harness.Policies(t, harness.ForbidRule("labels", "configmaps")))
	if log := dev.Log(); !strings.Contains(log, dev.Address("grpc")+" gavel.v1.DecisionService/Decide") {
		t.Errorf("no grpcurl line in:\n%s", log)
	}
	for _, test := range []struct {
		name   string
		review []byte
		denial string
	}{
		{"cut short", forbiddenConfigMap("{"), "invalid JSON"},
		{"a repeated key", forbiddenConfigMap(`{"a":"","a":""}`), "duplicate"},
		{"1,000 deep", forbiddenConfigMap(nested(1000)), "levels deep"},
		{"10,000 deep", forbiddenConfigMap(nested(10_000)), "levels deep"},
		{"33 MiB", forbiddenConfigMap(ofSize(33 << 20)), "32 MiB"},
		{"25 MB", forbiddenConfigMap(ofSize(25_000_000)), "is forbidden"},
		{"a resource that no rule matches", reviewOf("secrets", "Secret", `{"metadata":{"labels":{"forbidden":""}}}`), ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, err := harness.Review(dev.Address("webhook"), "/validate?timeout=30s", test.review)
			if err != nil || got.UID != "u1" || got.Allowed != (test.denial == "") || !got.Allowed && !strings.Contains(got.Result.Message, test.denial) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

// BenchmarkFiftyLargeReviewsAtOnce fails if either process ever holds 1 GiB.
func BenchmarkFiftyLargeReviewsAtOnce(b *testing.B) {
	server := harness.Serve(b, "-p", harness.Policies(b, harness.ForbidRule("labels", "configmaps")))
	adapter := harness.Adapter(b, server, "--state", harness.Policies(b, "{apiVersion: v1, kind: Namespace, metadata: {name: default}}")).WaitReady()
	address, review := adapter.Address("webhook"), forbiddenConfigMap(ofSize(25_000_000))
	var judged atomic.Int64
	for b.Loop() {
		var senders sync.WaitGroup
		for range 50 {
			senders.Go(func() {
				switch got, err := harness.Review(address, "/validate?timeout=30s", review); {
				case err != nil || got.Allowed:
					b.Errorf("got %v, %v", got, err)
				case strings.Contains(got.Result.Message, "is forbidden"):
					judged.Add(1)
				case got.Result.Code != http.StatusTooManyRequests:
					b.Error(got.Result.Message)
				}
			})
		}
		senders.Wait()
	}
	b.ReportMetric(float64(judged.Load())/float64(b.N), "judged/op")
	for name, process := range map[string]*harness.Process{"adapter": adapter, "server": server} {
		peak := process.PeakRSS()
		b.ReportMetric(float64(peak>>20), name+"-peak-MiB")
		if peak >= 1<<30 {
			b.Errorf("the %s held %d MiB", name, peak>>20)
		}
	}
}
