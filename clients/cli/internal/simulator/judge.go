package simulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/clients/cli/internal/objectdiff"
	"github.com/gavel-policy/gavel/clients/cli/internal/offlineledger"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// ErrNoServer marks a failure that is not about one document, and would come again for the next.
var ErrNoServer = errors.New("the server did not answer")

// Options say who writes, where and when.
type Options struct {
	// Namespace is for manifests that name none. Empty: "default".
	Namespace string
	User      *gavelv1.User
	Now       time.Time
	Explain   bool
}

// Judge takes documents through admission, one after another. What it allows counts against
// the quotas and unique values of the documents that follow.
type Judge struct {
	options     Options
	cluster     *Cluster
	client      *gavel.Client
	ledger      *offlineledger.Ledger
	description *gavelv1.DescribeResponse
	// serial numbers the names and UIDs that are made up.
	serial int
}

// NewJudge asks the decider for its policy set, and so fails if there is no reaching it.
func NewJudge(ctx context.Context, decider gavel.Decider, cluster *Cluster, options Options) (*Judge, error) {
	judge := &Judge{options: options, cluster: cluster, client: gavel.NewClient(decider, offlineledger.WithQuotaStatus(cluster)), ledger: offlineledger.New(decider)}
	ctx, cancel := context.WithTimeout(ctx, gavel.DefaultTimeout)
	defer cancel()
	var err error
	if judge.description, err = judge.client.Describe(ctx); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrNoServer, status.Convert(err).Message())
	}
	return judge, nil
}

// Description outlines the policy set.
func (j *Judge) Description() *gavelv1.DescribeResponse { return j.description }

// IsReview reports whether a document is meant as an AdmissionReview and not as a manifest. Half of the type
// is enough: taken for a custom resource, a misspelt review would match no rule and be allowed.
func IsReview(document *manifest.Document) bool {
	return strings.EqualFold(document.Kind, review.Kind) || strings.HasPrefix(document.APIVersion, "admission.k8s.io/")
}

// Review judges an AdmissionReview exactly as it stands.
func (j *Judge) Review(ctx context.Context, document *manifest.Document, phase gavelv1.Phase) (Outcome, error) {
	parsed, err := review.Parse(document.JSON)
	if err != nil {
		return Outcome{}, located(document, err)
	}
	admission := parsed.Admission
	subject := cmp.Or(admission.GetObject().GetJson(), admission.GetOldObject().GetJson())
	var root jsondoc.Value
	if object, err := jsondoc.Parse(subject); err == nil {
		root = object.Root()
	}
	kind := admission.GetTarget().GetKind()
	run := j.begin(document, report.Result{
		APIVersion: cmp.Or(kind.GetApiVersion(), root.Member("apiVersion").Text()),
		Kind:       cmp.Or(kind.GetKind(), root.Member("kind").Text()),
		Namespace:  cmp.Or(admission.GetNamespace(), root.Get("metadata", "namespace").Text()),
		Name:       cmp.Or(admission.GetName(), root.Get("metadata", "name").Text(), root.Get("metadata", "generateName").Text()),
	})
	run.fieldPrefix = "request.object."
	if isNamespace(run.result.APIVersion, run.result.Kind) {
		run.result.Namespace = ""
	}
	decision, err := run.decide(ctx, admission, phase)
	if err != nil {
		return Outcome{}, err
	}
	received := []byte(admission.GetObject().GetJson())
	mutated, err := objectdiff.Apply(received, decision.GetJsonPatch())
	if err != nil {
		return Outcome{}, located(document, err)
	}
	return run.finish(received, mutated), nil
}

// Outcome is a result, and what a report must not show.
type Outcome struct {
	report.Result
	// Final is the object after mutation, with the credentials that Redactor takes out.
	Final    []byte
	Redactor *redact.Redactor
}

// run gathers the decisions on one document.
type run struct {
	judge    *Judge
	document *manifest.Document
	// fieldPrefix leads from the document's root to the judged object.
	fieldPrefix string
	result      report.Result
	admission   *gavelv1.Admission
	facts       []*gavelv1.Fact
}

func (j *Judge) begin(document *manifest.Document, result report.Result) *run {
	result.Source, result.File, result.Line = document.Source(), document.File, document.Line
	return &run{judge: j, document: document, result: result}
}

func (r *run) decide(ctx context.Context, admission *gavelv1.Admission, phase gavelv1.Phase) (*gavelv1.Decision, error) {
	j := r.judge
	request := &gavelv1.DecideRequest{Admission: admission, Phase: phase, Now: timestamppb.New(j.options.Now), Explain: j.options.Explain}
	decided, err := j.client.Decide(ctx, request)
	if err == nil {
		decided, err = j.ledger.Admit(ctx, request, decided)
	}
	switch code := status.Code(err); {
	case err == nil:
	case code == codes.Unavailable || ctx.Err() != nil:
		return nil, fmt.Errorf("%w: %s", ErrNoServer, status.Convert(err).Message())
	default:
		return nil, located(r.document, errors.New(strings.TrimPrefix(status.Convert(err).Message(), "invalid request: ")))
	}
	r.admission, r.facts = admission, slices.Concat(r.facts, decided.Facts)
	r.result.Findings = append(r.result.Findings, report.FindingsOf(decided.Decision)...)
	r.result.Steps = append(r.result.Steps, report.StepsOf(decided.Decision)...)
	// After a mutation that lacked a fact, validation may be looking at the wrong object.
	if r.result.Verdict != report.Unknown {
		r.result.Verdict = report.VerdictOf(decided.Decision)
	}
	return decided.Decision, nil
}

func (r *run) finish(received, mutated []byte) Outcome {
	r.result.Operation = admissions.OperationName(r.admission.GetOperation())
	if !slices.Equal(received, mutated) {
		r.result.Original, r.result.Object = received, mutated
	}
	for i := range r.result.Findings {
		if finding := &r.result.Findings[i]; finding.Field != "" {
			finding.Line = r.document.LineOf(r.fieldPrefix + finding.Field)
		}
	}
	redactor := redact.For(r.admission, r.facts, r.judge.cluster.policies.secrets)
	r.result.Redact(redactor)
	return Outcome{r.result, mutated, redactor}
}
