// Package audit judges the objects that a cluster already holds.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Options say which cluster to audit, and how much of it.
type Options struct {
	Config *rest.Config
	// State, when set, is audited in place of a cluster.
	State *State
	// Facts makes the source that answers the rules' reads.
	Facts func(context.Context, *rest.Config, []*gavelv1.Read) (facts.Source, error)
	// Policies are the files that the decider was loaded from.
	Policies []string
	// Namespace, when empty, means all of them and the cluster-scoped objects.
	Namespace     string
	LabelSelector string
	PageSize      int
	Now           time.Time
	// ExcludedNamespaces are those that the webhooks leave out.
	ExcludedNamespaces []string
	// EachObject reports pods and old ReplicaSets as themselves, as other engines do, and not under their workloads.
	EachObject bool
	// MissingPolicies say why the decider may lack some rules.
	MissingPolicies []string
	// TraceReads fills in each finding's Reads.
	TraceReads bool
	// Progress, when set, is a terminal.
	Progress io.Writer
}

type auditor struct {
	Options
	api         *kubeclient.Client
	client      *gavel.Client
	source      *source
	reads       map[string][]*gavelv1.Read
	served      *servedResources
	params      []string
	controllers []string
	subjects    subjects
	parents     map[schema.GroupKind]map[objectName]*owner
	report      *report.Report
	judged      int
	// apiVersions has the one in which each object was first listed.
	apiVersions map[storedObject]string
}

// Run audits every resource that it can list, and names the others in the report's errors.
func Run(ctx context.Context, decider gavel.Decider, options Options) (*report.Report, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	description, err := decider.Describe(ctx, &gavelv1.DescribeRequest{Exceptions: true})
	if err != nil {
		return nil, err
	}
	a := &auditor{
		Options: options, params: simulator.ReadPolicyObjects(options.Policies).Secrets(), controllers: description.GetControllers(),
		subjects: subjects{}, parents: map[schema.GroupKind]map[objectName]*owner{},
		report: &report.Report{Command: "gavel audit", Revision: description.GetRevision(), Time: options.Now},
	}
	a.reads, a.apiVersions = readsByRule(description.GetReads()), map[storedObject]string{}
	a.report.Warnings = report.PolicyWarnings(description)
	if err := a.connect(ctx, decider, description); err != nil {
		return nil, err
	}
	interests, unaudited := auditable(description.GetInterests())
	if len(unaudited) > 0 {
		a.warn("these rules are not audited, as they validate no CREATE: %s", strings.Join(unaudited, ", "))
	}
	for _, gap := range a.served.gapsFor(interests) {
		a.miss(gap)
	}
	for _, listed := range a.served.matching(interests, a.Namespace != "", !a.EachObject) {
		if err := a.auditResource(ctx, listed); err != nil {
			a.missResource(listed, description.GetInterests(), err)
		}
	}
	a.showProgress("")
	a.noteQuietGaps(description.GetInterests())
	if a.judged+len(a.report.Errors) == 0 {
		a.fail("no objects: nothing there is of a resource that the rules validate")
	}
	a.report.Results = append(a.report.Results, a.subjects.results()...)
	a.report.Summarize(description, unaudited, report.Scope{Namespace: a.Namespace, Selector: a.LabelSelector, ExcludedNamespaces: a.ExcludedNamespaces})
	return a.report, nil
}

func (a *auditor) connect(ctx context.Context, decider gavel.Decider, description *gavelv1.DescribeResponse) error {
	var err error
	open := func(reads []*gavelv1.Read) (facts.Source, error) { return a.Facts(ctx, a.Config, reads) }
	if a.State != nil {
		a.report.Cluster = "the state files"
		open = func([]*gavelv1.Read) (facts.Source, error) { return a.State.facts, nil }
		a.useState(description)
	} else {
		a.report.Cluster = a.Config.Host
		if a.api, err = kubeclient.New(a.Config); err != nil {
			return err
		}
		if a.served, err = discover(ctx, a.api); err != nil {
			return fmt.Errorf("cannot read the cluster at %s: %w", a.Config.Host, err)
		}
	}
	if a.source, err = newSource(description.GetReads(), open); err != nil {
		return err
	}
	a.client = gavel.NewClient(decider, a.source)
	_, err = a.client.Describe(ctx)
	return err
}

func (a *auditor) fail(format string, args ...any) {
	a.report.Errors = append(a.report.Errors, report.Notice{Message: fmt.Sprintf(format, args...)})
}

func (a *auditor) warn(format string, args ...any) {
	a.report.Warnings = append(a.report.Warnings, report.Notice{Message: fmt.Sprintf(format, args...)})
}

// showProgress writes over the line that it wrote last.
func (a *auditor) showProgress(line string) {
	if a.Progress != nil {
		_, _ = fmt.Fprint(a.Progress, "\r\x1b[K", plaintext.Line(line)) // Progress is not worth failing for.
	}
}

func (a *auditor) auditResource(ctx context.Context, listed kinds.Resource) error {
	progress := func() {
		a.showProgress(fmt.Sprintf("%s judged; listing %s", report.Plural(a.judged, "object"), listed.GroupResource()))
	}
	progress()
	for page, err := range a.pages(ctx, listed, kubeclient.ListOptions{LabelSelector: a.selectorFor(listed)}) {
		if err != nil {
			return err
		}
		page.Items = slices.DeleteFunc(page.Items, func(item *item) bool {
			return !a.EachObject && item.isHistory(listed) || !a.Covers(listed.Kind, item.Metadata.Namespace, item.Metadata.Name)
		})
		results, errs := make([]report.Result, len(page.Items)), make([]error, len(page.Items))
		var judging errgroup.Group
		judging.SetLimit(runtime.GOMAXPROCS(0))
		for i, item := range page.Items {
			judging.Go(func() error {
				results[i], errs[i] = a.judge(ctx, listed, item)
				return nil
			})
		}
		_ = judging.Wait() // Each object has an error of its own.
		for i, item := range page.Items {
			if errs[i] != nil {
				unjudged := results[i]
				a.miss(report.Gap{
					Cause: unjudged.Title() + ": " + status.Convert(errs[i]).Message(), Unjudged: cmp.Or(a.controllerOf(ctx, listed, item), &unjudged),
				})
				continue
			}
			if a.judged++; a.EachObject {
				a.report.Results = append(a.report.Results, results[i])
			} else {
				a.gather(&results[i], a.controllerOf(ctx, listed, item))
			}
		}
		progress()
	}
	return nil
}

// selectorFor leaves out what --publish writes, or a rule for every resource would have each run report on the last.
func (a *auditor) selectorFor(listed kinds.Resource) string {
	isReport := slices.ContainsFunc(policyreport.APIs, func(api policyreport.API) bool { return api.Cluster.Group == listed.Group })
	if !isReport && listed.GroupResource() != coordinationv1.Resource("leases") {
		return a.LabelSelector
	}
	return strings.TrimPrefix(a.LabelSelector+",!"+installation.AuditLabel, ",")
}

// Covers reports whether an object is in the namespaces that are audited.
func (o *Options) Covers(kind, namespace, name string) bool {
	if o.Namespace != "" && namespace != o.Namespace {
		return false
	}
	if kind == factquery.NamespaceKind.Kind && namespace == "" {
		namespace = name
	}
	return namespace == "" || !slices.Contains(o.ExcludedNamespaces, namespace)
}

func (a *auditor) judge(ctx context.Context, listed kinds.Resource, item *item) (report.Result, error) {
	name := item.Metadata
	result := report.Result{
		Source: pathOf(listed, name.Namespace, name.Name), APIVersion: listed.APIVersion(), Kind: listed.Kind,
		Namespace: name.Namespace, Name: name.Name, UID: name.UID,
	}
	if a.EachObject {
		result.Written = item.written()
	}
	admission := admissions.Write{
		Resource: listed.GroupResource().WithVersion(listed.Version), Kind: listed.Kind,
		Namespace: name.Namespace, Name: name.Name, User: simulator.Impersonate(authenticationv1.UserInfo{Username: a.writerOf(listed, item)}),
		Object: item.withType(listed),
	}.Admission()
	decided, err := a.client.Decide(ctx, &gavelv1.DecideRequest{Admission: admission, Phase: gavelv1.Phase_PHASE_VALIDATE, Now: timestamppb.New(a.Now)})
	if err != nil {
		return result, err
	}
	if result.Findings = report.FindingsOf(decided.Decision); len(result.Findings) > 0 {
		result.Redact(redact.For(admission, decided.Facts, a.params))
	}
	if a.TraceReads {
		a.traceReads(&result, decided.Facts)
	}
	return result, nil
}
