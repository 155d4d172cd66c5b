package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const testRevision = "r1"

// script is a server that decides as a test tells it to.
type script func(context.Context, *gavelv1.DecideRequest) (*gavelv1.Decision, error)

func (s script) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	decision, err := s(ctx, request)
	return &gavelv1.DecideResponse{Revision: testRevision, Outcome: &gavelv1.DecideResponse_Decision{Decision: decision}}, err
}

func (script) Describe(context.Context, *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	return &gavelv1.DescribeResponse{Revision: testRevision}, nil
}

func always(decision *gavelv1.Decision) script {
	return func(context.Context, *gavelv1.DecideRequest) (*gavelv1.Decision, error) { return decision, nil }
}

var allowAll = always(&gavelv1.Decision{Allowed: true, Id: "d1"})

type testRevisions struct {
	revision string
	hung     bool
}

func (f *testRevisions) AnsweredSince(time.Time) bool { return !f.hung }

func (f *testRevisions) Revision() string { return f.revision }
func (f *testRevisions) Refresh()         {}

func (f *testRevisions) CatchUp(context.Context, string) error {
	f.revision = testRevision
	return nil
}

func newHandler(server gavel.Decider, options Options) *Handler {
	options.Client, options.Logger = cmp.Or(options.Client, gavel.NewClient(server, nil)), zap.NewNop()
	options.MaxRequests, options.MaxBytes = cmp.Or(options.MaxRequests, 8), cmp.Or(options.MaxBytes, 64<<20)
	if options.Revisions == nil {
		options.Revisions = &testRevisions{revision: testRevision}
	}
	return New(options)
}

func serve(t *testing.T, server gavel.Decider, options Options) *httptest.Server {
	t.Helper()
	running := httptest.NewServer(newHandler(server, options))
	t.Cleanup(running.Close)
	return running
}

// podReview has its uid last, where it is hardest to recover.
func podReview(annotation string) string {
	return `{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview","request":{"operation":"CREATE","name":"web",` +
		`"kind":{"version":"v1","kind":"Pod"},"object":{"metadata":{"annotations":{"a":"` + annotation + `"}}},"uid":"u1"}}`
}

// post returns the response, having checked its envelope, or else the body of a failed call.
func post(t *testing.T, url string, body io.Reader) (response *admissionv1.AdmissionResponse, failure string) {
	t.Helper()
	reply, err := http.Post(url, "application/json", body)
	if err != nil {
		t.Error(err)
		return nil, err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		if !reply.Close {
			t.Errorf("the connection stays open after %s", reply.Status)
		}
		return nil, string(text)
	}
	var answer admissionv1.AdmissionReview
	if json.Unmarshal(text, &answer) != nil || answer.APIVersion != "admission.k8s.io/v1beta1" || answer.Kind != "AdmissionReview" || answer.Response.UID != "u1" {
		t.Errorf("bad envelope: %s", text)
	}
	return answer.Response, ""
}

func postPod(t *testing.T, url string) (response *admissionv1.AdmissionResponse, failure string) {
	t.Helper()
	return post(t, url, strings.NewReader(podReview("")))
}

func expectDenial(t *testing.T, response *admissionv1.AdmissionResponse, code int32, text string) {
	t.Helper()
	if response == nil || response.Allowed || response.Result.Code != code || !strings.Contains(response.Result.Message, text) {
		t.Fatalf("got %v, want a denial with %d and %q", response, code, text)
	}
	if retries := response.Result.Details.RetryAfterSeconds > 0; retries != (code == http.StatusTooManyRequests) {
		t.Errorf("retryAfterSeconds = %d", response.Result.Details.RetryAfterSeconds)
	}
}
