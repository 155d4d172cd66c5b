package admissionpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/rules"
)

// These have Kubernetes' own texts.
var (
	errUnknownKind      = errors.New("failed to configure policy: failed to find resource referenced by paramKind")
	errNoParams         = errors.New("failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction")
	errNeedsNamespace   = errors.New("failed to configure binding: cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
	errHasNoNamespaces  = errors.New("failed to configure binding: paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
	evaluateWithNoParam = []*rules.Object{nil}
)

const noParamsReason = "the binding finds no params, and its parameterNotFoundAction is Allow"

// fileObjects are the policy files' objects by kind, each list sorted by name.
type fileObjects map[schema.GroupVersionKind][]*rules.Object

func indexObjects(objects []*rules.Object) fileObjects {
	index := fileObjects{}
	for _, object := range objects {
		index[object.Kind()] = append(index[object.Kind()], object)
	}
	for _, objects := range index {
		slices.SortStableFunc(objects, func(a, b *rules.Object) int { return cmp.Compare(a.Name(), b.Name()) })
	}
	return index
}

type scope int

const (
	scopeUnknown scope = iota
	scopeCluster
	scopeNamespace
)

// paramSource finds one binding's params: in the policy files if they have any that fit, or else in the cluster.
type paramSource struct {
	// kindKnown says that the kind exists, whatever the cluster answers.
	kindKnown bool
	scope     scope
	// ref is nil for a binding that gives the policy no params.
	ref *registrationv1.ParamRef
	// query has rules.RequestNamespace where the namespace is the request's.
	query rules.Query
	// inFiles is keyed by namespace.
	inFiles map[string][]*rules.Object
	// fixed, if not nil, is what every request finds.
	fixed []*rules.Object
}

func (s *policySet) paramSources(p *policy, bindings []*binding) []*paramSource {
	sources := make([]*paramSource, len(bindings))
	for i, b := range bindings {
		sources[i] = s.paramSource(p, b.paramRef)
		sources[i].fixed = sources[i].sameForAll()
	}
	return sources
}

func (s *policySet) paramSource(p *policy, ref *registrationv1.ParamRef) *paramSource {
	if !p.hasParams() {
		return &paramSource{kindKnown: true}
	}
	source := &paramSource{ref: ref, scope: s.scopeOf(p.paramKind, ref)}
	source.kindKnown = source.scope != scopeUnknown
	if ref == nil {
		// Any name will do to learn whether the kind exists.
		source.query = rules.Query{Kind: p.paramKind, Namespace: metav1.NamespaceDefault, Name: p.name}
		return source
	}
	source.query = rules.Query{Kind: p.paramKind, Namespace: ref.Namespace, Name: ref.Name}
	if ref.Namespace == "" && source.scope != scopeCluster {
		source.query.Namespace = rules.RequestNamespace
	}
	selects := func(object *rules.Object) bool { return object.Name() == ref.Name }
	// The selector has been validated.
	if selector, err := metav1.LabelSelectorAsSelector(ref.Selector); ref.Selector != nil && err == nil {
		source.query.LabelSelector = selector.String()
		selects = func(object *rules.Object) bool { return selector.Matches(labels.Set(object.Labels())) }
	}
	source.inFiles = map[string][]*rules.Object{}
	for _, object := range s.objects[p.paramKind] {
		if !selects(object) {
			continue
		}
		namespace := ""
		if source.scope == scopeNamespace {
			namespace = cmp.Or(object.Namespace(), metav1.NamespaceDefault)
		}
		if ref.Namespace == "" || ref.Namespace == namespace {
			source.inFiles[namespace] = append(source.inFiles[namespace], s.schemas.Stored(object, namespace))
		}
	}
	return source
}

// scopeOf goes by the kind's definition or, lacking one, by whether the files give its objects a namespace.
func (s *policySet) scopeOf(kind schema.GroupVersionKind, ref *registrationv1.ParamRef) scope {
	resource, defined := s.schemas.Resource(kind)
	objects := s.objects[kind]
	switch {
	case defined && resource.Namespaced:
		return scopeNamespace
	case defined:
		return scopeCluster
	case len(objects) == 0:
		return scopeUnknown
	case ref != nil && ref.Namespace != "", slices.ContainsFunc(objects, func(object *rules.Object) bool { return object.Namespace() != "" }):
		return scopeNamespace
	default:
		return scopeCluster
	}
}

func (s *paramSource) sameForAll() []*rules.Object {
	switch {
	case s.ref == nil && s.kindKnown:
		return evaluateWithNoParam
	case s.ref == nil || s.query.Namespace == rules.RequestNamespace || s.checkScope(s.scope, s.query.Namespace) != nil:
		return nil
	default:
		return s.inFiles[s.query.Namespace]
	}
}

func (s *paramSource) allInFiles() (objects []*rules.Object) {
	for _, namespace := range slices.Sorted(maps.Keys(s.inFiles)) {
		objects = append(objects, s.inFiles[namespace]...)
	}
	return objects
}

func (s *paramSource) asksCluster() bool {
	if s.ref == nil {
		return !s.kindKnown
	}
	return s.query.Namespace == rules.RequestNamespace || len(s.inFiles) == 0
}

func (s *paramSource) reads() []rules.Read {
	if !s.asksCluster() {
		return nil
	}
	read := rules.Read{Kind: s.query.Kind, Name: s.query.Name, LabelSelector: s.query.LabelSelector}
	if s.query.Namespace != rules.RequestNamespace {
		read.Namespace = s.query.Namespace
	}
	return []rules.Read{read}
}

func (s *paramSource) prefetch() []rules.Query {
	if !s.asksCluster() {
		return nil
	}
	return []rules.Query{s.query}
}

// find returns the params to evaluate the policy with, one evaluation each. A nil one is CEL's null.
func (s *paramSource) find(request *rules.Request) ([]*rules.Object, error) {
	if s.fixed != nil {
		return s.fixed, nil
	}
	return s.lookUp(request)
}

func (s *paramSource) lookUp(request *rules.Request) ([]*rules.Object, error) {
	query := s.query
	if query.Namespace == rules.RequestNamespace {
		query.Namespace = request.Namespace
	}
	if err := s.checkScope(s.scope, query.Namespace); err != nil {
		return nil, err
	}
	if objects := s.inFiles[query.Namespace]; len(objects) > 0 {
		return objects, nil
	}
	answer, err := request.Facts.Lookup(query)
	switch notServed := errors.Is(err, rules.ErrKindNotServed); {
	case notServed && !s.kindKnown:
		return nil, fmt.Errorf("%w: '%v'", errUnknownKind, query.Kind)
	case err != nil && !notServed:
		return nil, err
	case s.ref == nil:
		return evaluateWithNoParam, nil
	case s.scope == scopeUnknown:
		learned := scopeNamespace
		if answer.ClusterScoped {
			learned = scopeCluster
		}
		if err := s.checkScope(learned, query.Namespace); err != nil {
			return nil, err
		}
	}
	if len(answer.Objects) == 0 && *s.ref.ParameterNotFoundAction == registrationv1.DenyAction {
		return nil, errNoParams
	}
	return answer.Objects, nil
}

func (s *paramSource) checkScope(of scope, namespace string) error {
	switch {
	case of == scopeNamespace && namespace == "":
		return errNeedsNamespace
	case of == scopeCluster && s.ref.Namespace != "":
		return errHasNoNamespaces
	}
	return nil
}
