package webhook

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var (
	deny  = []gavelv1.Action{gavelv1.Action_ACTION_DENY}
	warn  = []gavelv1.Action{gavelv1.Action_ACTION_WARN}
	audit = []gavelv1.Action{gavelv1.Action_ACTION_AUDIT}
)

func TestEachFindingGoesWhereItsActionSays(t *testing.T) {
	got, _ := postPod(t, serve(t, always(&gavelv1.Decision{
		Id: "d1", AuditAnnotations: map[string]string{"images/seen": "yes"},
		Findings: []*gavelv1.Finding{
			{Rule: "images", Code: "Registry", Field: "spec.image", Message: "not\nours", HelpUrl: "https://wiki.test", Actions: deny},
			{Rule: "limits", Message: "required", Actions: deny},
			{Rule: "probes", Field: "spec", Message: "no\tprobe", Actions: warn},
			{Rule: "owner", Message: "no owner", Actions: audit},
			{Rule: "excused", Message: "never shown"},
		},
	}), Options{}).URL+ValidatePath)

	expectDenial(t, got, http.StatusForbidden, "")
	if want := "images: spec.image: not\\nours (https://wiki.test)\n  limits: required\n  (decision d1)"; got.Result.Message != want {
		t.Errorf("the message is %q", got.Result.Message)
	}
	wantCauses := []metav1.StatusCause{
		{Type: "Registry", Field: "spec.image", Message: `images: not\nours (https://wiki.test) (decision d1)`}, {Message: "limits: required (decision d1)"},
	}
	wantAnnotations := map[string]string{
		"decision": "d1", "revision": testRevision, "findings": `[{"rule":"owner","message":"no owner"}]`, "annotations": `{"images/seen":"yes"}`,
	}
	if diff := cmp.Diff(wantCauses, got.Result.Details.Causes) + cmp.Diff([]string{`probes: spec: no\tprobe`}, got.Warnings) +
		cmp.Diff(wantAnnotations, got.AuditAnnotations); diff != "" {
		t.Error(diff)
	}
}

func TestTheCodeFollowsTheFirstLastingViolation(t *testing.T) {
	for reasons, code := range map[string]int32{
		"Invalid Forbidden": 422, "TooManyRequests": 429, "TooManyRequests Invalid": 422, "Forbidden TooManyRequests": 403, "AlreadyExists": 403,
	} {
		t.Run(reasons, func(t *testing.T) {
			decision := &gavelv1.Decision{}
			for reason := range strings.FieldsSeq(reasons) {
				decision.Findings = append(decision.Findings, &gavelv1.Finding{Reason: reason, Actions: deny})
			}
			got, _ := postPod(t, serve(t, always(decision), Options{}).URL+ValidatePath)
			expectDenial(t, got, code, "")
			if statusCodes[got.Result.Reason] != code {
				t.Errorf("reason = %s", got.Result.Reason)
			}
		})
	}
}

func TestWarningsAreCutOnlyWhereTheAPIServerWouldAndTheRestAreCounted(t *testing.T) {
	for name, c := range map[string]struct {
		count, runes, wantCount, wantRunes int
		wantLast                           string
	}{
		"one long warning":        {1, 300, 1, 300, "é"},
		"all that fits whole":     {4, 1024, 4, 1024, "é"},
		"a little more":           {4, 1025, 4, 256, "é..."},
		"the last starts in time": {17, 255, 17, 255, "é"},
		"too many":                {40, 300, 16, 256, "and 25 more warnings (decision d1)"},
	} {
		t.Run(name, func(t *testing.T) {
			decision := &gavelv1.Decision{Id: "d1"}
			for i := range 2 * c.count { // The API server merges duplicates.
				message := strings.Repeat("é", c.runes-len("00: "))
				decision.Findings = append(decision.Findings, &gavelv1.Finding{Rule: fmt.Sprintf("%02d", i/2), Message: message, Actions: warn})
			}
			lines := warnings(decision)
			if len(lines) != c.wantCount || utf8.RuneCountInString(lines[0]) != c.wantRunes || !strings.HasSuffix(lines[len(lines)-1], c.wantLast) {
				t.Errorf("got %q", lines)
			}
		})
	}
}

func TestALabelTakesThePlaceOfTheRulesName(t *testing.T) {
	both := []gavelv1.Action{gavelv1.Action_ACTION_DENY, gavelv1.Action_ACTION_WARN}
	decision := &gavelv1.Decision{Id: "d1", Findings: []*gavelv1.Finding{
		{Rule: "Check/a", Label: "[a]", Message: "first", Actions: both},
		{Rule: "Check/a", Label: "[a]", Message: "second", Actions: both},
		{Rule: "images", Message: "third", Actions: both},
	}}
	if got, want := denial(nil, decision).Message, "[a] first\n  [a] second\n  images: third\n  (by Check/a) (decision d1)"; got != want {
		t.Errorf("the denial is %q, want %q", got, want)
	}
	if got, want := strings.Join(warnings(decision), "|"), "[a] first|[a] second|images: third"; got != want {
		t.Errorf("the warnings are %q, want %q", got, want)
	}
}

func TestTheAuditLogGetsNoCredentialThatAFindingQuotes(t *testing.T) {
	secret := func(value string) *gavelv1.Object {
		return gavelv1.JSONObject(`{"apiVersion":"v1","kind":"Secret","stringData":{"key":"` + value + `"}}`)
	}
	read := &gavelv1.Fact{Answer: &gavelv1.Fact_Found{Found: &gavelv1.Objects{Items: []*gavelv1.Object{secret("stored-password")}}}}
	finding := &gavelv1.Finding{Rule: "a", Message: "hunter2-hunter2 is not stored-password", Actions: []gavelv1.Action{gavelv1.Action_ACTION_AUDIT}}
	result := gavel.Result{Decision: &gavelv1.Decision{Allowed: true, Findings: []*gavelv1.Finding{finding}}, Facts: []*gavelv1.Fact{read}}
	got := respond(&gavelv1.Admission{Object: secret("hunter2-hunter2")}, result).AuditAnnotations["findings"]
	if want := `[{"rule":"a","message":"[redacted] is not [redacted]"}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyAPatchThatWorksIsSent(t *testing.T) {
	for name, test := range map[string]struct{ path, patch, failure string }{
		"a good patch":       {MutatePath, `[{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]`, ""},
		"an absent parent":   {MutatePath, `[{"op":"add","path":"/metadata/labels/a","value":"b"}]`, "is unusable"},
		"a wrong type":       {MutatePath, `[{"op":"add","path":"/metadata/labels","value":{"a":1}}]`, "metadata.labels.a: must be a string"},
		"no change":          {MutatePath, "", ""},
		"a validating phase": {ValidatePath, `[]`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			got, failure := postPod(t, serve(t, always(&gavelv1.Decision{Allowed: true, JsonPatch: test.patch}), Options{}).URL+test.path)
			if (failure == "") != (test.failure == "") || !strings.Contains(failure, test.failure) {
				t.Fatalf("failure = %q", failure)
			}
			sent := test.path == MutatePath && test.patch != ""
			if got != nil && (!got.Allowed || (got.PatchType != nil) != sent || (len(got.Patch) > 0) != sent || sent && string(got.Patch) != test.patch) {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestABadReviewIsDeniedButAnOutageIsLeftToTheFailurePolicy(t *testing.T) {
	for code, want := range map[codes.Code]int32{codes.InvalidArgument: 400, codes.ResourceExhausted: 413, codes.Unavailable: 0, codes.DeadlineExceeded: 0, codes.Internal: 0} {
		t.Run(code.String(), func(t *testing.T) {
			got, failure := postPod(t, serve(t, script(func(context.Context, *gavelv1.DecideRequest) (*gavelv1.Decision, error) {
				return nil, status.Error(code, "the cause")
			}), Options{}).URL+ValidatePath)
			if want != 0 {
				expectDenial(t, got, want, "the review")
			} else if !strings.Contains(failure, "the cause") {
				t.Errorf("got %v, %q", got, failure)
			}
		})
	}
}

func TestTheDeadlineFallsBeforeTheAPIServers(t *testing.T) {
	for query, want := range map[string]time.Duration{
		"timeout=1s": 800 * time.Millisecond, "timeout=14s": 13 * time.Second, "": 9 * time.Second, "timeout=-1s": 9 * time.Second, "timeout=1h": 29 * time.Second,
	} {
		if got := timeToAnswer(httptest.NewRequest(http.MethodPost, "/validate?"+query, http.NoBody)); got != want {
			t.Errorf("%q gives %s, want %s", query, got, want)
		}
	}
}

// outcomes is a ledger that gives each of them in turn, and then the last for ever.
type outcomes []error

func (o *outcomes) Commit(context.Context, *gavelv1.Admission, *gavelv1.Decision) error {
	next := (*o)[0]
	if len(*o) > 1 {
		*o = (*o)[1:]
	}
	return next
}

func (*outcomes) ConfirmDenial(context.Context, gavel.Result, time.Duration) error { return nil }

func TestTheLedgerHasTheLastWord(t *testing.T) {
	charging := script(func(context.Context, *gavelv1.DecideRequest) (*gavelv1.Decision, error) {
		return &gavelv1.Decision{Allowed: true, Charges: []*gavelv1.Charge{{}}}, nil
	})
	for name, test := range map[string]struct {
		ledger  outcomes
		code    int32
		message string
	}{
		"stale, then full": {outcomes{effects.ErrStale, &effects.Refusal{Rule: "quota", Field: "spec", Message: "full"}}, 403, "quota: spec: full"},
		"contended":        {outcomes{&effects.Refusal{Rule: "quota", Message: "busy", Retry: true}}, 429, "quota: busy"},
		"always stale":     {outcomes{effects.ErrStale}, 429, "changed while the request was being judged"},
	} {
		t.Run(name, func(t *testing.T) {
			url := serve(t, charging, Options{Ledger: &test.ledger}).URL
			if got, _ := postPod(t, url+MutatePath); !got.Allowed {
				t.Error("the mutating phase went to the ledger")
			}
			got, _ := postPod(t, url+ValidatePath+"?timeout=1s")
			expectDenial(t, got, test.code, test.message)
		})
	}
}

// asksForAFact allows a request only once the revisions has caught up.
type asksForAFact struct {
	script
	revisions *testRevisions
}

func (a asksForAFact) Decide(ctx context.Context, request *gavelv1.DecideRequest) (*gavelv1.DecideResponse, error) {
	if len(request.GetFacts()) == 0 {
		query := &gavelv1.Query{Subject: &gavelv1.Query_Schema{Schema: &gavelv1.Kind{ApiVersion: "v1", Kind: "Pod"}}}
		return &gavelv1.DecideResponse{Outcome: &gavelv1.DecideResponse_Needs{Needs: &gavelv1.Needs{Queries: []*gavelv1.Query{query}}}}, nil
	}
	return always(&gavelv1.Decision{Allowed: a.revisions.revision == testRevision}).Decide(ctx, request)
}

func TestADecisionOnFactsCachedForAnotherRevisionIsMadeAgain(t *testing.T) {
	revisions := &testRevisions{revision: "older"}
	client := gavel.NewClient(asksForAFact{revisions: revisions}, facts.NewFiles())
	if got, _ := postPod(t, serve(t, nil, Options{Client: client, Revisions: revisions}).URL+ValidatePath); !got.Allowed {
		t.Error("the first decision was used")
	}
}

type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error { return nil }

// BenchmarkHandler is the adapter's own work on a review, without HTTP and gRPC.
func BenchmarkHandler(b *testing.B) {
	body, err := os.ReadFile("../../../internal/kube/review/testdata/pod-review.json")
	if err != nil {
		b.Fatal(err)
	}
	handler, reader := newHandler(allowAll, Options{}), bytes.NewReader(body)
	request, response := httptest.NewRequest(http.MethodPost, "/validate?timeout=10s", reader), recorder{httptest.NewRecorder()}
	b.ReportAllocs()
	for b.Loop() {
		reader.Reset(body)
		response.Body.Reset()
		handler.ServeHTTP(response, request)
	}
	if !strings.Contains(response.Body.String(), `"allowed":true`) {
		b.Fatal(response.Body)
	}
}
