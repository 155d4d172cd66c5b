package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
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
	t.Parallel()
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
		{"a bad escape", forbiddenConfigMap(`{"a":"\x"}`), "invalid escape"},
		{"mismatched brackets", forbiddenConfigMap(`{"a":[}`), "invalid character"},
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
