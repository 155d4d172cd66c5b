package quota

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// Up to this many namespaces are always listed one by one.
	fewNamespaces = 32
	// A list costs the API server about as much as this many more objects in another.
	objectsPerList = 10
	// A consistent list mostly waits for the API server's cache to catch up.
	parallelReads    = 16
	parallelMeasures = 4
)

var errPolicyChanged = errors.New("the policy set changed during the recount")

// usageCalculator lists and measures the objects of several quotas, sharing each list between them.
type usageCalculator struct {
	env  effects.Env
	plan *effects.Plan

	// mu guards the counts, and interned.
	mu sync.Mutex
	// interned lets the many objects that use the same share one list.
	interned map[string]corev1.ResourceList
}

func newUsageCalculator(env effects.Env, plan *effects.Plan) *usageCalculator {
	return &usageCalculator{env: env, plan: plan, interned: map[string]corev1.ResourceList{}}
}

// calculate fills in each count, or its error.
func (c *usageCalculator) calculate(ctx context.Context, counts []*count) {
	namespaces := map[string]storage.Object{}
	err := c.env.Objects.List(ctx, storage.Namespaces, "", false, func(page []storage.Object) error {
		for _, namespace := range page {
			namespaces[namespace.Name] = namespace
		}
		return nil
	})
	wanting := map[schema.GroupResource][]*count{}
	for _, each := range counts {
		if each.err = err; err != nil {
			continue
		}
		each.selectMembers(namespaces)
		for wanted := range each.names {
			wanting[wanted] = append(wanting[wanted], each)
		}
	}
	byName := func(a, b schema.GroupResource) int { return strings.Compare(a.String(), b.String()) }
	for _, wanted := range slices.SortedFunc(maps.Keys(wanting), byName) {
		c.countResource(ctx, wanted, wanting[wanted])
	}
}

func (c *usageCalculator) countResource(ctx context.Context, wanted schema.GroupResource, counts []*count) {
	from, served, err := c.env.Objects.ByResource(ctx, wanted)
	sharing := map[string][]*count{}
	for _, each := range counts {
		switch {
		case err != nil:
			each.err = err
		case !served:
			each.notEnforced(reasonUnknownName, "the cluster has no such resource", each.names[wanted]...)
		case !from.Namespaced:
			each.notEnforced(reasonUnknownName, "its objects are in no namespace", each.names[wanted]...)
		default:
			each.resources = append(each.resources, from)
			for namespace := range each.members {
				sharing[namespace] = append(sharing[namespace], each)
			}
		}
	}
	lists := sharing
	if c.selectMost(ctx, from, counts, len(sharing)) {
		lists = map[string][]*count{metav1.NamespaceAll: counts}
	}
	c.list(ctx, from, lists, sharing)
}

// selectMost reports whether one list of the whole cluster costs at most about twice what a list of each namespace would.
func (c *usageCalculator) selectMost(ctx context.Context, from kinds.Resource, counts []*count, namespaces int) bool {
	if namespaces <= fewNamespaces {
		return false
	}
	oneByOne := objectsPerList * namespaces
	for _, each := range counts {
		if each.previous != nil {
			oneByOne += each.previous.size()
		}
	}
	all, known := c.env.Objects.Count(ctx, from)
	return known && all <= 2*oneByOne
}

// list counts the objects of each namespace in lists, and gives a failure to the counts that it names.
func (c *usageCalculator) list(ctx context.Context, from kinds.Resource, lists, sharing map[string][]*count) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for namespace, counts := range lists {
		group.Go(func() error {
			err := c.env.Objects.List(ctx, from, namespace, quotaapi.UsageDependsOnContent(from.GroupResource()), func(page []storage.Object) error {
				return c.countPage(ctx, from, page, sharing)
			})
			if err == nil {
				return nil
			}
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			for _, each := range counts {
				each.fail(err)
			}
			if effects.ServerIsDown(err) {
				return err // Every other list would wait to find that out.
			}
			return nil
		})
	}
	_ = group.Wait() // The counts have their errors.
}

// countPage returns the errors that concern every quota. One object's error goes to its own quotas.
func (c *usageCalculator) countPage(ctx context.Context, from kinds.Resource, page []storage.Object, sharing map[string][]*count) error {
	known := map[string][]*gavelv1.Fact{}
	var unmeasured []storage.Object
	c.mu.Lock()
	for _, stored := range page {
		counts := sharing[stored.Namespace]
		if !slices.ContainsFunc(counts, func(each *count) bool { return !each.reuse(from, stored) }) {
			continue
		}
		unmeasured = append(unmeasured, stored)
		if known[stored.Namespace] == nil {
			known[stored.Namespace] = factsOf(counts[0].members[stored.Namespace].namespace, counts)
		}
	}
	c.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelMeasures)
	for _, stored := range unmeasured {
		group.Go(func() error {
			result, err := c.env.Meter.Measure(ctx, from, stored, known[stored.Namespace], c.plan.MayCharge)
			if effects.ServerIsDown(err) || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			if err == nil && result.ClusterRevision != c.plan.Revision {
				return errPolicyChanged
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			for _, each := range sharing[stored.Namespace] {
				usage, usageErr := c.usageOf(each.quota.Name, result.Decision.GetCharges())
				if failure := errors.Join(err, usageErr); failure != nil {
					each.fail(failure)
				}
				each.record(from, stored, usage)
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *usageCalculator) usageOf(quota string, charges []*gavelv1.Charge) (corev1.ResourceList, error) {
	var usage corev1.ResourceList
	for _, charge := range charges {
		if charge.GetLedger().GetName() == quota {
			amount, err := quotaapi.ParseAmounts(charge.GetAmount())
			if err != nil {
				return nil, fmt.Errorf("invalid charge: %w", err)
			}
			usage = quotamath.Max(usage, amount)
		}
	}
	text := quotaapi.Print(usage, quotaapi.Names(usage))
	if _, seen := c.interned[text]; !seen {
		c.interned[text] = usage
	}
	return c.interned[text], nil
}

// factsOf states the very namespace and quotas that are being counted. From a cache that had not
// seen a new quota or label yet, every object would seem to cost nothing.
func factsOf(namespace storage.Object, counts []*count) []*gavelv1.Fact {
	quotas := &gavelv1.Objects{ClusterScoped: true}
	for _, each := range counts {
		spec := quotaapi.Quota{TypeMeta: each.quota.TypeMeta, Spec: each.quota.Spec}
		spec.Name, spec.UID, spec.Generation = each.quota.Name, each.quota.UID, each.quota.Generation
		text, _ := json.Marshal(spec) // A quota holds nothing that JSON cannot.
		quotas.Items = append(quotas.Items, gavelv1.JSONObject(string(text)))
	}
	selecting := &gavelv1.ObjectQuery{
		Kind: &gavelv1.Kind{ApiVersion: quotaapi.Kind.GroupVersion().String(), Kind: quotaapi.Kind.Kind},
		Filter: &gavelv1.ObjectQuery_Selecting{Selecting: &gavelv1.NamespaceSelection{
			Namespace: namespace.Name, LabelsPath: quotaapi.LabelsPath, AnnotationsPath: quotaapi.AnnotationsPath,
		}},
	}
	named := &gavelv1.ObjectQuery{Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: storage.Namespaces.Kind}, Filter: &gavelv1.ObjectQuery_Name{Name: namespace.Name}}
	return []*gavelv1.Fact{
		facts.Found(&gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: selecting}}, quotas),
		facts.Found(&gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: named}},
			&gavelv1.Objects{Items: []*gavelv1.Object{gavelv1.JSONObject(namespace.JSON)}, ClusterScoped: true}),
	}
}
