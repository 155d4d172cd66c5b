package library

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// The methods of resource.
const (
	get   = "Get"
	list  = "List"
	post  = "Post"
	toGVR = "ToGVR"
)

// maxMeteredQueries is as many as a NamespacedRule may have lookups. Each is a live read.
const maxMeteredQueries = 8

var (
	clusterType    = cel.OpaqueType("resource.Context")
	namespacedType = cel.OpaqueType("resource.NamespacedContext")
	resourceType   = cel.OpaqueType("resource.GVR")

	accessReviews = authorizationv1.SchemeGroupVersion.WithResource("subjectaccessreviews")
)

func resourceOptions() (options []cel.EnvOption) {
	declare := func(method string, result *cel.Type, call func(*Cluster, []ref.Val) (ref.Val, error), args ...[]*cel.Type) {
		for _, name := range spellings(method) {
			signature := slices.Concat(args...)
			options = append(options, cel.Function(name, cel.MemberOverload(fmt.Sprint(name, signature), signature, result, cel.FunctionBinding(func(args ...ref.Val) ref.Val {
				value, err := call(args[0].(*Cluster), args[1:])
				if err != nil {
					return types.WrapErr(fmt.Errorf("resource.%s: %w", name, err))
				}
				return value
			}))))
		}
	}
	twoStrings, labelMap, body := slices.Concat(oneString, oneString), []*cel.Type{cel.MapType(cel.StringType, cel.DynType)}, []*cel.Type{cel.DynType}
	for context, namespace := range map[*cel.Type][]*cel.Type{clusterType: oneString, namespacedType: nil} {
		receiver := []*cel.Type{context}
		for _, resource := range [][]*cel.Type{twoStrings, {resourceType}} {
			declare(get, cel.DynType, (*Cluster).get, receiver, resource, namespace, oneString)
			declare(list, cel.DynType, (*Cluster).list, receiver, resource, namespace)
			declare(list, cel.DynType, (*Cluster).list, receiver, resource, namespace, labelMap)
		}
		declare(toGVR, resourceType, (*Cluster).toGVR, receiver, twoStrings)
		declare(post, cel.DynType, (*Cluster).review, receiver, twoStrings, body)
		declare(post, cel.DynType, (*Cluster).review, receiver, twoStrings, oneString, body)
	}
	return options
}

// opaque is a value that expressions can only pass on.
type opaque struct{ of *cel.Type }

func (o opaque) Type() ref.Type { return o.of }

func (o opaque) Value() any { return nil }

func (o opaque) Equal(other ref.Val) ref.Val { return types.MaybeNoSuchOverloadErr(other) }

func (o opaque) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("a %s cannot be converted to %v", o.of, to)
}

func (o opaque) ConvertToType(to ref.Type) ref.Val {
	return types.NewErr("a %s cannot be converted to %s", o.of, to.TypeName())
}

// namedKind is what ToGVR gives. Facts go by kind, so it needs no plural.
type namedKind struct {
	opaque
	kind schema.GroupVersionKind
}

// Cluster is the value of resource in one evaluation. It answers from the request's facts.
type Cluster struct {
	opaque
	*Lookups
	facts rules.Facts
	meter *celenv.Meter
	// answers are kept, since a loop may ask on every turn.
	answers map[queryKey]ref.Val
}

type queryKey struct {
	kind                      schema.GroupVersionKind
	namespace, name, selector string
}

// Cluster starts on an evaluation. The meter may be nil.
func (l *Lookups) Cluster(facts rules.Facts, meter *celenv.Meter) *Cluster {
	return &Cluster{opaque{l.ResourceType()}, l, facts, meter, map[queryKey]ref.Val{}}
}

func (*Cluster) toGVR(args []ref.Val) (ref.Val, error) {
	return namedKind{opaque{resourceType}, schema.FromAPIVersionAndKind(bytesOf(args[0]), bytesOf(args[1]))}, nil
}

// scope takes the resource and the namespace off the arguments.
func (c *Cluster) scope(args []ref.Val) (key queryKey, rest []ref.Val) {
	if named, isNamed := args[0].(namedKind); isNamed {
		key.kind, rest = named.kind, args[1:]
	} else {
		key.kind, rest = c.kinds[resourceOf(bytesOf(args[0]), bytesOf(args[1]))], args[2:]
	}
	if key.namespace = c.Namespace; c.Namespace == "" {
		key.namespace, rest = bytesOf(rest[0]), rest[1:]
	}
	return key, rest
}

func (c *Cluster) get(args []ref.Val) (ref.Val, error) {
	key, rest := c.scope(args)
	if key.name = bytesOf(rest[0]); key.name == "" {
		return nil, errors.New("the name is empty")
	}
	return c.ask(key, func(answer rules.Answer) (ref.Val, error) {
		switch {
		case key.namespace == "" && !answer.ClusterScoped:
			return nil, fmt.Errorf("a %s has a namespace, and none is given", key.kind.Kind)
		case len(answer.Objects) == 0:
			return types.NullValue, nil
		}
		return celenv.Value(answer.Objects[0]), nil
	})
}

func (c *Cluster) list(args []ref.Val) (ref.Val, error) {
	key, rest := c.scope(args)
	if len(rest) > 0 {
		var wanted labels.Set
		if err := convert(rest[0], &wanted); err != nil {
			return nil, fmt.Errorf("the labels: %w", err)
		}
		selector, err := labels.ValidatedSelectorFromSet(wanted)
		if err != nil {
			return nil, err
		}
		key.selector = selector.String()
	}
	return c.ask(key, func(answer rules.Answer) (ref.Val, error) {
		items := make([]any, len(answer.Objects))
		for i, object := range answer.Objects {
			items[i] = celenv.Value(object)
		}
		return celenv.Ordered(map[string]any{"apiVersion": key.kind.GroupVersion().String(), "kind": key.kind.Kind + "List", "items": items}), nil
	})
}

func (c *Cluster) ask(key queryKey, valueOf func(rules.Answer) (ref.Val, error)) (value ref.Val, err error) {
	known, asked := c.answers[key]
	if known != nil {
		return known, nil
	}
	if !asked && c.meter != nil && len(c.answers) >= maxMeteredQueries {
		return nil, fmt.Errorf("a namespace's policy may make %d different lookups for a request", maxMeteredQueries)
	}
	defer func() { c.answers[key] = value }()
	answer, err := c.facts.Lookup(rules.Query{
		Kind: key.kind, Namespace: key.namespace, Name: key.name, LabelSelector: key.selector, Large: key.name == "" && c.Large,
	})
	if err != nil {
		return nil, err
	}
	if answer.ClusterScoped && c.Namespace != "" {
		return nil, fmt.Errorf("a namespace's policy reads only in its namespace, and a %s is in none", key.kind.Kind)
	}
	for _, object := range answer.Objects {
		if err := c.meter.SpendToConvert((*jsondoc.Document)(object).Root()); err != nil {
			return nil, err
		}
	}
	return valueOf(answer)
}

// review is Post, of which only that of a SubjectAccessReview loads.
func (c *Cluster) review(args []ref.Val) (ref.Val, error) {
	var review authorizationv1.SubjectAccessReview
	if err := convert(args[len(args)-1], &review); err != nil {
		return nil, fmt.Errorf("the body: %w", err)
	}
	answer, err := c.facts.Lookup(rules.Query{Access: &review.Spec})
	if err != nil {
		return nil, err
	}
	if len(answer.Objects) != 1 {
		return nil, fmt.Errorf("the review has %d answers", len(answer.Objects))
	}
	status, err := rules.As[authorizationv1.SubjectAccessReviewStatus](answer.Objects[0])
	if err != nil {
		return nil, err
	}
	review.Status = *status
	answered, err := celenv.Encode(review)
	return celenv.Value(answered), err
}

func convert[T any](value ref.Val, into *T) error {
	text, err := toJSON(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
