package engine

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gavel-policy/gavel/internal/expiry"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
)

// Exception excuses findings.
type Exception struct {
	Name  string
	Rules []string
	// Codes is empty when every finding is excused.
	Codes  []string
	Filter Filter
	// AnyUser are those of the filter's conditions that do not read the user, if others do.
	AnyUser rules.Conditions
	// Images, when set, limits it to what containers with a matching image cause.
	Images *regexp.Regexp
	// Expires is zero for an exception that never does.
	Expires time.Time
	Owner   string
}

func (e *Exception) covers(code string) bool {
	return len(e.Codes) == 0 || slices.Contains(e.Codes, code)
}

func longestFirst(a, b *Exception) int {
	never := time.Unix(1<<40, 0)
	return cmp.Or(b.Expires, never).Compare(cmp.Or(a.Expires, never))
}

func (e *Exception) expiryNotice() rules.Finding {
	message := fmt.Sprintf("exception %q expires at %s", e.Name, e.Expires.UTC().Format(time.RFC3339))
	if e.Owner != "" {
		message += "; its owner is " + e.Owner
	}
	return rules.Finding{Code: expiry.Code, Message: message}
}

// DependsOnRequest reports whether it asks who writes, or is only for other operations than CREATE.
func (e *Exception) DependsOnRequest() bool {
	scopes := e.Filter.Matcher.Rules
	return e.Filter.Conditions.ReadsUser || len(scopes) > 0 && !slices.ContainsFunc(scopes, func(scope registrationv1.NamedRuleWithOperations) bool {
		return resourcerule.Has(scope.Operations, registrationv1.Create)
	})
}

// SelectsStoredObjects is false if, but for the writer, the exception would cover every object of a kind.
func (e *Exception) SelectsStoredObjects() bool { return e.storedFilter() != nil }

// storedFilter matches a stored object, whose writer is not known. It is nil if, but for the
// writer, the exception would cover every object of a kind.
func (e *Exception) storedFilter() *Filter {
	matcher := e.Filter.Matcher
	hasNames := slices.ContainsFunc(matcher.Rules, func(rule registrationv1.NamedRuleWithOperations) bool { return len(rule.ResourceNames) > 0 })
	switch {
	case !e.Filter.Conditions.ReadsUser:
		return &e.Filter
	case hasNames || matcher.ObjectSelector != nil || matcher.NamespaceSelector != nil || e.AnyUser.Match != nil:
		return &Filter{Matcher: matcher, Conditions: e.AnyUser}
	default:
		return nil
	}
}

// exceptionMismatch says why an exception does not match a request, or "" if it does.
func (w *write) exceptionMismatch(ctx context.Context, exception *Exception, filter *Filter, request *rules.Request) (string, error) {
	// Kubernetes lets such objects past any namespace selector. That widens a rule, which is safe,
	// but would make an exception for one namespace's RoleBindings cover every ClusterRoleBinding.
	if exception.Filter.Matcher.NamespaceSelector != nil && request.Namespace == "" && !request.IsNamespace() {
		return "it has a namespaceSelector, and the object is in no namespace", nil
	}
	request = withName(request)
	// Kubernetes also takes the old object's labels, which would excuse an object as it drops them.
	stored := *request
	if request.Object != nil {
		stored.OldObject = nil
	}
	if why := skipTexts[matchWithoutFacts(filter.Matcher, &stored)]; why != "" {
		return why, nil
	}
	why, err := filter.mismatchByFacts(ctx, request)
	if factErr := w.run.facts.takeErr(); factErr != nil {
		return "", factErr
	}
	return why, err
}

// selectsPodsOf reports whether an exception selects, by their labels, the pods of a workload's template.
func (w *write) selectsPodsOf(ctx context.Context, exception *Exception, filter *Filter, kind workload.Kind, object *rules.Object) (bool, error) {
	// The labels that controllers add do not count: selecting by those says who made a pod, not which it is.
	selector := filter.Matcher.ObjectSelector
	if selector == nil || kind.Kind == "" || kind.Is(workload.Pod) || !selector.Matches(jsondoc.Labels(kind.Pod(root(object)).Get("metadata", "labels"))) {
		return false, nil
	}
	pod, err := w.podOf(kind, object)
	if pod == nil {
		return false, err
	}
	why, err := w.exceptionMismatch(ctx, exception, filter, pod)
	return why == "" && err == nil, err
}

// coversStored reports whether an exception covers the writes of a stored object, whoever made them.
func (w *write) coversStored(ctx context.Context, exception *Exception, kind workload.Kind, create *rules.Request) (bool, error) {
	filter := exception.storedFilter()
	if filter == nil {
		return false, nil
	}
	for _, request := range []*rules.Request{create, asUpdate(create)} {
		why, err := w.exceptionMismatch(ctx, exception, filter, request)
		if why == "" && err == nil || isFactError(err) {
			return err == nil, err
		}
	}
	selectsPods, err := w.selectsPodsOf(ctx, exception, filter, kind, create.Object)
	if !isFactError(err) {
		err = nil // An exception that cannot be matched excuses nothing.
	}
	return selectsPods, err
}

// aboutTemplate keeps the violations of a workload that its pods would have too.
func (w *write) aboutTemplate(ctx context.Context, violations []*violation) []*violation {
	prefix := w.kind.Field("")
	outside := func(field string) bool { return !strings.HasPrefix(field+".", prefix) }
	ofPod := sync.OnceValue(func() map[findingKey]bool {
		pod, _ := w.podOf(w.kind, w.request.Object)
		if pod == nil {
			return nil
		}
		return w.keysOf(w.run.evaluate(ctx, w.entry, pod, w.call))
	})
	ofTheRest := sync.OnceValues(func() (map[findingKey]bool, error) {
		bare, err := withoutTemplate(w.kind, w.request.Object)
		if err != nil {
			return nil, err
		}
		outcome := w.run.invoke(ctx, w.entry, w.request.WithObject(bare), w.call)
		return w.keysOf(outcome), outcome.factErr
	})
	return slices.DeleteFunc(violations, func(v *violation) bool {
		switch {
		case v.Field != "":
			return outside(v.Field)
		case len(v.DependsOn) > 0:
			return slices.ContainsFunc(v.DependsOn, outside)
		case ofPod()[keyOf(&v.Finding)]:
			return false
		}
		// A policy may word it differently for a pod. It must then at least go when the template does.
		for key := range ofPod() {
			if key.code == v.Code {
				rest, err := ofTheRest()
				return err != nil || rest[keyOf(&v.Finding)]
			}
		}
		return true
	})
}
