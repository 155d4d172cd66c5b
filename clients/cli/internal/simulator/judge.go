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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/cli/internal/offlineledger"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// ErrNoServer marks a failure that is not about one document, and would come again for the next.
var ErrNoServer = errors.New("the server did not answer")

// Options say who writes, where and when, and how much is judged.
type Options struct {
	// Namespace is for manifests and objects of the state that name none. Empty: "default".
	Namespace string
	User      *gavelv1.User
	Now       time.Time
	Explain   bool
	// Pods also judges what the controller of each workload would make.
	Pods bool
	// ExcludedNamespaces are those that the webhooks leave out.
	ExcludedNamespaces []string
	// Caveats fills in Outcome.Caveats.
	Caveats bool
	// KubernetesVersion, such as "1.34", chooses the defaults, and which APIs are served.
	KubernetesVersion string
}

// Judge takes documents through admission, one after another. Each sees the cluster as those before left it.
type Judge struct {
	options     Options
	cluster     *Cluster
	ledger      *offlineledger.Ledger
	description *gavelv1.DescribeResponse
	// read are the kinds that rules may ask for.
	read sets.Set[schema.GroupKind]
	// onlyChildren are the rules that some outcome's Caveats.OnlyChildren has named.
	onlyChildren sets.Set[string]
	// mutates is set if any rule does.
	mutates bool
	// serial numbers the names and UIDs that are made up.
	serial int
}

// NewJudge asks the decider for its policy set, and so fails if there is no reaching it.
func NewJudge(ctx context.Context, decider gavel.Decider, cluster *Cluster, options Options) (*Judge, error) {
	judge := &Judge{
		options: options, cluster: cluster, ledger: offlineledger.New(decider, cluster),
		read: sets.New[schema.GroupKind](), onlyChildren: sets.New[string](),
	}
	cluster.release = kinds.ParseRelease(options.KubernetesVersion)
	cluster.state.objects.SetDefaultNamespace(options.Namespace)
	ctx, cancel := context.WithTimeout(ctx, gavel.DefaultTimeout)
	defer cancel()
	var err error
	if judge.description, err = judge.ledger.Describe(ctx); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrNoServer, status.Convert(err).Message())
	}
	for _, read := range judge.description.GetReads() {
		judge.read.Insert(factquery.KindOf(read.GetKind()).GroupKind())
	}
	judge.mutates = slices.ContainsFunc(judge.description.GetInterests(), func(interest *gavelv1.Interest) bool {
		return interest.GetPhase() == gavelv1.Phase_PHASE_MUTATE
	})
	cluster.workloads = slices.Clip(workload.BuiltIn)
	for _, custom := range judge.description.GetWorkloads() {
		kind := workload.Kind{GroupVersionKind: factquery.KindOf(custom.GetKind()), Resource: custom.GetResource(), Template: custom.GetTemplate()}
		cluster.workloads = append(cluster.workloads, kind)
	}
	return judge, nil
}

// Description outlines the policy set.
func (j *Judge) Description() *gavelv1.DescribeResponse { return j.description }

func (j *Judge) whyExcluded(namespace string) string {
	if namespace == "" || !slices.Contains(j.options.ExcludedNamespaces, namespace) {
		return ""
	}
	return fmt.Sprintf("the namespace %s is excluded", namespace)
}

// run gathers the decisions on one document.
type run struct {
	*Judge
	outcome Outcome
	// traced asks for steps even if the caller did not, since they tell which rule a caveat is about.
	traced          bool
	madeUpNamespace string
	facts           []*gavelv1.Fact
}

func (j *Judge) begin(outcome Outcome, namespace string) *run {
	r := &run{Judge: j, outcome: outcome}
	if j.options.Caveats && j.read.Has(factquery.NamespaceKind.GroupKind()) && j.cluster.madeUp(namespace) {
		r.madeUpNamespace, r.traced = namespace, true
	}
	return r
}

// admitted is how one write fared, in all its phases.
type admitted struct {
	verdict  gavelv1.Verdict
	findings []*gavelv1.Finding
	steps    []*gavelv1.Step
	// received and mutated are the object before and after mutation.
	received, mutated []byte
	validated         bool
	// last is the result of the last phase that ran.
	last offlineledger.Result
}

// isStored is true of an unknown verdict too, lest what follows be denied for lack of the object.
func (a *admitted) isStored() bool { return a.validated && a.verdict != gavelv1.Verdict_VERDICT_DENY }

func (r *run) request(admission *gavelv1.Admission, phase gavelv1.Phase) *gavelv1.DecideRequest {
	// Only an explanation tells of a mutation that is not idempotent.
	explain := r.options.Explain || r.traced || r.mutates && phase != gavelv1.Phase_PHASE_VALIDATE
	return &gavelv1.DecideRequest{Admission: admission, Phase: phase, Now: timestamppb.New(r.options.Now), Explain: explain}
}

// decide adds one phase to what is known of a write.
func (r *run) decide(ctx context.Context, into *admitted, request *gavelv1.DecideRequest, terms offlineledger.Terms) (err error) {
	if into.last, err = r.ledger.Decide(ctx, request, terms); err != nil {
		return r.failure(ctx, err)
	}
	decision := into.last.Decision
	r.facts = append(r.facts, into.last.Facts...)
	into.findings, into.steps = append(into.findings, decision.GetFindings()...), append(into.steps, decision.GetSteps()...)
	r.noteNotIdempotent(decision.GetSteps())
	// After a mutation that lacked a fact, validation may be looking at the wrong object.
	if into.verdict != gavelv1.Verdict_VERDICT_UNKNOWN {
		into.verdict = decision.GetVerdict()
	}
	return nil
}

func (r *run) failure(ctx context.Context, err error) error {
	if status.Code(err) == codes.Unavailable || ctx.Err() != nil {
		return fmt.Errorf("%w: %s", ErrNoServer, status.Convert(err).Message())
	}
	return r.located(errors.New(strings.TrimPrefix(status.Convert(err).Message(), "invalid request: ")))
}

func (r *run) located(err error) error { return located(r.outcome.Document, err) }

// take makes a write the document's own. The prefix leads from the document's root to its object.
func (r *run) take(own *admitted, prefix string) {
	outcome := &r.outcome
	outcome.Verdict, outcome.Validated, outcome.Received, outcome.Final = own.verdict, own.validated, own.received, own.mutated
	for _, finding := range own.findings {
		taken := Finding{Finding: finding}
		if finding.GetField() != "" {
			taken.Place = prefix + finding.GetField()
		}
		outcome.Findings = append(outcome.Findings, taken)
	}
	for _, step := range own.steps {
		outcome.Steps = append(outcome.Steps, Step{Step: step})
	}
}

func (r *run) finish(admission *gavelv1.Admission) *Outcome {
	outcome := &r.outcome
	outcome.Operation = admission.GetOperation()
	outcome.Verdict = cmp.Or(outcome.Verdict, gavelv1.Verdict_VERDICT_UNKNOWN)
	outcome.Redactor = redact.For(admission, r.facts, r.cluster.policies.secrets)
	outcome.Caveats.MadeUpNamespace, outcome.Caveats.ByMadeUpNamespace = r.madeUpNamespace, r.rulesByMadeUpNamespace()
	for rule, how := range outcome.Caveats.NotIdempotent {
		outcome.Redactor.Scrub(&how)
		outcome.Caveats.NotIdempotent[rule] = how
	}
	if !r.options.Explain {
		outcome.Steps = nil
		for _, finding := range outcome.Findings {
			finding.Evidence = nil
		}
	}
	return outcome
}
