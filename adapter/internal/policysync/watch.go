package policysync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

// rediscoverInterval is how soon a built-in resource that has come to be served is noticed.
const rediscoverInterval = time.Minute

// watcher has an informer for each kind that is synced. It is for one goroutine.
type watcher struct {
	client    *kubeclient.Client
	factory   *informers.Factory
	languages []policyapi.Language

	// served has what discovery said of other languages' resources, and absent when it last lacked a built-in one.
	served map[schema.GroupResource]kinds.Resource
	absent map[schema.GroupResource]time.Time
	// listed has the objects of each kind as they were when its informer was last in step.
	listed map[schema.GroupVersionKind][]*informers.Object
	// isComplete is set once every kind has been listed.
	isComplete bool
}

// list gives an error for each kind that it cannot follow, and that kind's last known objects.
// It never takes a failure for an absence: an API server that is starting says of any custom kind that it is not served.
func (w *watcher) list(ctx context.Context) (objects []*informers.Object, _ error) {
	var specs []informers.Spec
	for _, resource := range policyapi.Resources {
		specs = append(specs, informers.Spec{Scope: factquery.Scope{Kind: resource.GroupVersionKind()}, Fields: factquery.Projection{{"spec"}, {"status"}}})
	}
	foreign, errs := w.foreignKinds(ctx)
	for _, kind := range foreign {
		specs = append(specs, informers.Spec{Scope: factquery.Scope{Kind: kind}, Fields: factquery.Projection{{"spec"}, {"metadata", "annotations"}}})
	}
	if slices.ContainsFunc(w.languages, policyapi.Language.HasCustomResources) {
		specs = append(specs, informers.Spec{Scope: factquery.Scope{Kind: factquery.CRDKind}, MetadataOnly: true})
	}
	listed, definitions := map[schema.GroupVersionKind][]*informers.Object{}, w.listed[factquery.CRDKind]
	for _, informer := range w.factory.SetCaches(specs) {
		kind, status := informer.Scope.Kind, informer.Status()
		if listed[kind] = status.Objects(); status.State != informers.Synced {
			listed[kind], errs = w.listed[kind], append(errs, whyUnlisted(kind, status))
		}
		if kind != factquery.CRDKind {
			objects = append(objects, listed[kind]...)
		}
	}
	if w.listed = listed; len(listed[factquery.CRDKind]) != len(definitions) {
		// They may name more kinds to watch.
		return w.list(ctx)
	}
	w.isComplete = w.isComplete || len(errs) == 0
	return objects, errors.Join(errs...)
}

func whyUnlisted(kind schema.GroupVersionKind, status *informers.Status) error {
	switch {
	case status.State == informers.NotServed && kind.Group == policyapi.Group:
		return fmt.Errorf("%w: apply the chart's CRDs", status.Err)
	case status.Err != nil:
		return status.Err
	default:
		return fmt.Errorf("%s is being listed", factquery.KindName(kind))
	}
}

// foreignKinds goes by the CustomResourceDefinitions, which unlike discovery are never out of date.
func (w *watcher) foreignKinds(ctx context.Context) (found []schema.GroupVersionKind, errs []error) {
	var custom, builtIn []schema.GroupResource
	for _, language := range w.languages {
		builtIn = append(builtIn, language.BuiltInResources()...)
		for _, definition := range w.listed[factquery.CRDKind] {
			if resource := schema.ParseGroupResource(definition.Name); language.Has(resource) {
				custom = append(custom, resource)
			}
		}
	}
	served := map[schema.GroupResource]kinds.Resource{}
	for _, wanted := range slices.Concat(custom, builtIn) {
		resource, isServed := w.served[wanted]
		var err error
		if !isServed && time.Since(w.absent[wanted]) > rediscoverInterval {
			resource, isServed, err = w.client.ByResource(ctx, wanted)
			if err == nil && !isServed && slices.Contains(builtIn, wanted) {
				w.absent[wanted] = time.Now()
			}
		}
		switch {
		case isServed:
			served[wanted], found = resource, append(found, resource.GroupVersionKind())
		case err != nil:
			errs = append(errs, fmt.Errorf("discovering %s: %w", wanted, err))
		case slices.Contains(custom, wanted):
			errs = append(errs, fmt.Errorf("%s is defined, but not served yet", wanted))
		}
	}
	w.served = served
	return found, errs
}
