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
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/simulator/offlineledger"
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
	// TryChildren fills in Caveats.OnlyChildren too, which costs the making of a workload's pod.
	TryChildren bool
	// KeepsObjects fills in Outcome.Received and Final even if no rule mutates.
	KeepsObjects bool
	// TryTwice fills in Caveats.NotIdempotent, which costs an explanation of each mutation.
	TryTwice bool
	// KubernetesVersion, such as "1.34", chooses the defaults, and which APIs are served.
	KubernetesVersion string
	// Decide, when set, is put around each of the client's decisions.
	Decide offlineledger.Decide
	// Decided, when set, is told of each decision, with the facts that led to it. It must copy what it keeps.
	Decided func(*gavelv1.DecideRequest, *gavelv1.Decision)
}

// Judge takes documents through admission, one after another. Each sees the cluster as those before left it.
type Judge struct {
	*Policies
	options Options
	cluster *Cluster
	ledger  *offlineledger.Ledger
	// onlyChildren are the rules that some outcome's Caveats.OnlyChildren has named.
	onlyChildren sets.Set[string]
	// serial numbers the names and UIDs that are made up.
	serial int
}

// NewJudge is Describe, and then Judge.
func NewJudge(ctx context.Context, decider gavel.Decider, cluster *Cluster, options Options) (*Judge, error) {
	policies, err := Describe(ctx, decider)
	if err != nil {
		return nil, err
	}
	return policies.Judge(cluster, options), nil
}

// Judge returns a judge that has the cluster to itself.
func (p *Policies) Judge(cluster *Cluster, options Options) *Judge {
	cluster.release, cluster.workloads = kinds.ParseRelease(options.KubernetesVersion), p.workloads
	cluster.state.objects.SetDefaultNamespace(options.Namespace)
	state := offlineledger.WithQuotaStatus(cluster)
	if cluster.remote != nil {
		state = UnreadAsUnknown(cluster)
	}
	if options.Decide == nil {
		options.Decide = (*gavel.Client).Decide
	}
	return &Judge{Policies: p, options: options, cluster: cluster, ledger: offlineledger.New(p.client, state, options.Decide), onlyChildren: sets.New[string]()}
}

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
	// admission is what the last phase was given.
	admission *gavelv1.Admission
	// last is the result of the last phase that ran.
	last offlineledger.Result
}

// isStored is true of an unknown verdict too, lest what follows be denied for lack of the object.
func (a *admitted) isStored() bool { return a.validated && a.verdict != gavelv1.Verdict_VERDICT_DENY }

func (r *run) request(admission *gavelv1.Admission, phase gavelv1.Phase) *gavelv1.DecideRequest {
	// Only an explanation tells of a mutation that is not idempotent.
	explain := r.options.Explain || r.traced || r.options.TryTwice && r.mutates && phase != gavelv1.Phase_PHASE_VALIDATE
	return &gavelv1.DecideRequest{Admission: admission, Phase: phase, Now: timestamppb.New(r.options.Now), Explain: explain}
}

// decide adds one phase to what is known of a write.
func (r *run) decide(ctx context.Context, into *admitted, request *gavelv1.DecideRequest, terms offlineledger.Terms) (err error) {
	if into.last, err = r.ledger.Decide(ctx, request, terms); err != nil {
		return r.failure(ctx, err)
	}
	decision := into.last.Decision
	r.outcome.Facts = append(r.outcome.Facts, into.last.Facts...)
	into.findings, into.steps = append(into.findings, decision.GetFindings()...), append(into.steps, decision.GetSteps()...)
	if r.options.Decided != nil {
		request.Facts = into.last.Facts
		r.options.Decided(request, decision)
	}
	r.noteNotIdempotent(decision.GetSteps())
	// After a mutation that lacked a fact, validation may be looking at the wrong object.
	if into.verdict != gavelv1.Verdict_VERDICT_UNKNOWN {
		into.verdict = decision.GetVerdict()
	}
	return nil
}

func (r *run) failure(ctx context.Context, err error) error {
	if status.Code(err) == codes.Unavailable || status.Code(err) == codes.Internal && r.cluster.remote != nil || ctx.Err() != nil {
		return fmt.Errorf("%w: %s", ErrNoServer, status.Convert(err).Message())
	}
	return r.located(errors.New(strings.TrimPrefix(status.Convert(err).Message(), "invalid request: ")))
}

func (r *run) located(err error) error { return located(r.outcome.Document, err) }

// take makes a write the document's own.
func (r *run) take(own *admitted) {
	outcome := &r.outcome
	outcome.Verdict, outcome.Validated, outcome.Received, outcome.Final = own.verdict, own.validated, own.received, own.mutated
	outcome.Findings, outcome.Steps, outcome.Last = own.findings, own.steps, own.last.Decision
}

// noteUnread makes the verdict unknown, unless a rule has denied.
func (r *run) noteUnread(cause error) {
	r.outcome.Verdict = graver(cmp.Or(r.outcome.Verdict, gavelv1.Verdict_VERDICT_ALLOW), gavelv1.Verdict_VERDICT_UNKNOWN)
	r.outcome.Findings = append(r.outcome.Findings, Unknown(Gavel, cause.Error()))
}

func (r *run) finish(admission *gavelv1.Admission) *Outcome {
	outcome := &r.outcome
	outcome.Operation = admission.GetOperation()
	outcome.Verdict = cmp.Or(outcome.Verdict, gavelv1.Verdict_VERDICT_UNKNOWN)
	outcome.Redactor = redact.For(admission, outcome.Facts, r.cluster.policies.secrets)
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
