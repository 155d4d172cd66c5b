// Package publish keeps an audit's findings in the cluster, as a report for each namespace and one for the cluster.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

const parallelWrites = 4

// Options say whose reports they are, and what the audit covered.
type Options struct {
	Config       *rest.Config
	Installation string
	// LeaseNamespace is where the run is recorded, unless the installation's webhooks name their own.
	LeaseNamespace string
	// Namespace, when set, is the only one that was audited. The cluster's report and the Lease are then left alone.
	Namespace          string
	ExcludedNamespaces []string
	// Policies are the policy documents, as JSON.
	Policies [][]byte
}

// Outcome counts reports.
type Outcome struct {
	Written, Deleted, Unchanged int
	// Errors are what could not be published.
	Errors, Warnings []report.Notice
}

type publisher struct {
	Options
	client *kubeclient.Client
	typed  kubernetes.Interface
	clock  kubeclient.Clock
	plan   plan
	// store is nil if the cluster has no API for reports.
	store  *store
	writes writes

	mutex   sync.Mutex
	outcome Outcome
	totals  totals
}

// Run publishes as much as it can.
func Run(ctx context.Context, audited *report.Report, options Options) (Outcome, error) {
	p := &publisher{Options: options}
	p.Config = rest.CopyConfig(options.Config)
	p.Config.Wrap(p.clock.Observe)
	var clientErr, typedErr error
	p.client, clientErr = kubeclient.New(p.Config)
	p.typed, typedErr = kubernetes.NewForConfig(p.Config)
	if err := cmp.Or(clientErr, typedErr); err != nil {
		return Outcome{}, err
	}
	p.fail(p.publish(ctx, audited))
	slices.SortFunc(p.outcome.Errors, func(a, b report.Notice) int { return cmp.Compare(a.Message, b.Message) })
	if p.Namespace == "" {
		p.fail(p.record(ctx, audited))
	}
	p.outcome.Written, p.outcome.Deleted, p.outcome.Unchanged = int(p.writes.written.Load()), int(p.writes.deleted.Load()), int(p.writes.unchanged.Load())
	return p.outcome, nil
}

func (p *publisher) fail(err error) {
	if err != nil {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.outcome.Errors = append(p.outcome.Errors, report.Notice{Message: "cannot publish: " + err.Error()})
	}
}

func (p *publisher) warn(format string, args ...any) {
	p.outcome.Warnings = append(p.outcome.Warnings, report.Notice{Message: fmt.Sprintf(format, args...)})
}

func (p *publisher) publish(ctx context.Context, audited *report.Report) error {
	served, failures, err := p.client.Resources(ctx, "list")
	if err != nil {
		return err
	}
	if err := p.makePlan(ctx, audited, served); err != nil {
		return err
	}
	var earlier stored
	opened, err := p.openStores(ctx, served, failures)
	switch {
	case errors.Is(err, errNoAPI):
		// The metrics need no reports.
		p.fail(err)
	case err != nil:
		return err
	default:
		p.store, earlier, opened = opened[0].store, opened[0].reports, opened[1:]
	}
	p.totals = totals{}
	var writing errgroup.Group
	writing.SetLimit(parallelWrites)
	for _, namespace := range p.namespaces(ctx, earlier) {
		writing.Go(func() error {
			p.fail(p.publishIn(ctx, namespace, earlier[namespace]))
			return nil
		})
	}
	_ = writing.Wait() // Each namespace has an error of its own.
	if len(audited.Gaps)+len(p.outcome.Errors) > 0 {
		// The other API's reports may have what this run could not check.
		return nil
	}
	return p.clear(ctx, opened)
}

func (p *publisher) makePlan(ctx context.Context, audited *report.Report, served []kinds.Resource) error {
	rules, err := viewRules(ctx, p.typed.RbacV1().ClusterRoles())
	if apierrors.IsForbidden(err) {
		p.warn("namespaces' reports have only the commonest built-in kinds: %v", err)
		rules = commonViewRules
	} else if err != nil {
		return err
	}
	p.plan = plan{
		audited: audited, viewable: viewable(rules, served), namespaced: sets.New[schema.GroupKind](),
		literals: literalsOf(p.Policies), excluded: slices.DeleteFunc(slices.Clone(p.ExcludedNamespaces), func(name string) bool { return name == "" }),
	}
	for _, resource := range served {
		if resource.Namespaced {
			p.plan.namespaced.Insert(resource.GroupKind())
		}
	}
	p.plan.place()
	if hidden := len(p.plan.findings[""]); hidden > 0 && p.Namespace != "" {
		p.warn("with -n, the cluster's report is not written, so it lacks %s on kinds that the role view cannot read", report.Plural(hidden, "finding"))
	}
	return nil
}

// namespaces gives those whose reports may need writing, with "" for the cluster's.
func (p *publisher) namespaces(ctx context.Context, earlier stored) []string {
	if p.Namespace != "" {
		return []string{p.Namespace}
	}
	all := sets.KeySet(p.plan.findings).Insert(slices.Collect(maps.Keys(earlier))...)
	if slices.ContainsFunc(p.plan.audited.Gaps, p.plan.concernsEveryNamespace) {
		list, err := p.typed.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		if err != nil {
			p.fail(fmt.Errorf("listing the namespaces to mark: %w", err))
			return sets.List(all)
		}
		for _, namespace := range list.Items {
			all.Insert(namespace.Name)
		}
	}
	return sets.List(all)
}

// publishIn takes no lock, which a killed run would leave behind. It starts again from what another run has written.
func (p *publisher) publishIn(ctx context.Context, namespace string, texts [][]byte) error {
	if p.store == nil {
		results, _ := p.plan.resultsFor(namespace, nil, nil)
		p.count(namespace, results)
		return nil
	}
	var results []policyreport.Result
	isRetry := false
	err := retry.OnError(retry.DefaultBackoff, isRace, func() error {
		if isRetry {
			again := stored{}
			if err := p.store.list(ctx, again, p.store.api.In(namespace), namespace); err != nil {
				return err
			}
			texts = again[namespace]
		}
		isRetry = true
		earlier, err := decode(texts)
		if err != nil {
			return err
		}
		var placement policyreport.Placement
		var wanted []policyreport.Report
		results, placement = p.plan.resultsFor(namespace, earlier, p.store.partOf)
		if _, judged := p.plan.findings[namespace]; judged || len(results) > 0 {
			wanted = p.store.api.Reports(namespace, installation.AuditName(p.Installation), results, placement)
		}
		return p.store.replace(ctx, namespace, earlier, wanted)
	})
	p.count(namespace, results)
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("%w, and one without the label %s=%s is left alone", err, installation.AuditLabel, p.Installation)
	}
	return err
}
