package admissionpolicy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const (
	validatingKind = "ValidatingAdmissionPolicy"
	mutatingKind   = "MutatingAdmissionPolicy"
	bindingSuffix  = "Binding"
)

// servedVersions lists the versions of each kind. All versions of a kind have the same fields.
var servedVersions = map[string][]string{
	validatingKind:                 {"v1"},
	validatingKind + bindingSuffix: {"v1"},
	mutatingKind:                   {"v1", "v1beta1", "v1alpha1"},
	mutatingKind + bindingSuffix:   {"v1", "v1beta1", "v1alpha1"},
}

var specPath = field.NewPath("spec")

type objectKey struct{ kind, name string }

// policySet is the documents of one load, checked and compiled.
type policySet struct {
	options  rules.CELOptions
	language *celenv.Environment
	schemas  *celenv.Schemas
	objects  fileObjects

	// declared has the documents that did not load too, so that one mistake is reported once.
	declared map[objectKey]bool
	policies []*policy
	// bindings are keyed by the policy that they name, and sorted by name.
	bindings map[objectKey][]*binding
	problems []Problem
}

func load(documents []*rules.Object, environment rules.Environment) *policySet {
	set := &policySet{options: environment.CEL, declared: map[objectKey]bool{}, bindings: map[objectKey][]*binding{}}
	if len(documents) == 0 {
		return set
	}
	var err error
	if set.language, err = celenv.New(environment.CEL.KubernetesVersion); err != nil {
		set.problems = []Problem{{Err: strictjson.Mistake(nil, err.Error())}}
		return set
	}
	set.schemas = celenv.NewSchemas(environment)
	set.objects = indexObjects(environment.Objects)
	for i, document := range documents {
		for _, err := range set.add(i, document) {
			set.problems = append(set.problems, Problem{Document: i, Err: err})
		}
	}
	slices.SortFunc(set.policies, func(a, b *policy) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind)) })
	for _, bindings := range set.bindings {
		slices.SortFunc(bindings, func(a, b *binding) int { return cmp.Compare(a.name, b.name) })
	}
	return set
}

func (s *policySet) add(index int, document *rules.Object) field.ErrorList {
	kind := document.Kind()
	key := objectKey{kind.Kind, document.Name()}
	versions, known := servedVersions[kind.Kind]
	switch {
	case kind.Group != registrationv1.GroupName:
		return field.ErrorList{field.NotSupported(field.NewPath("apiVersion"), document.Text("apiVersion"), []string{registrationv1.SchemeGroupVersion.String()})}
	case !known:
		hint := suggest.Hint(kind.Kind, slices.Collect(maps.Keys(servedVersions)))
		return field.ErrorList{strictjson.Mistake(field.NewPath("kind"), fmt.Sprintf("%q is not an admission policy or a binding%s", kind.Kind, hint))}
	case !slices.Contains(versions, kind.Version):
		return field.ErrorList{field.NotSupported(field.NewPath("apiVersion"), kind.Version, versions)}
	case s.declared[key] && key.name != "":
		return field.ErrorList{field.Duplicate(field.NewPath("metadata", "name"), key.name)}
	}
	s.declared[key] = true
	switch kind.Kind {
	case validatingKind:
		return decodeThen(document, index, s.addValidatingPolicy)
	case mutatingKind:
		return decodeThen(document, index, s.addMutatingPolicy)
	case validatingKind + bindingSuffix:
		return decodeThen(document, index, s.addValidatingBinding)
	default:
		return decodeThen(document, index, s.addMutatingBinding)
	}
}

func decodeThen[T any](document *rules.Object, index int, add func(int, *T) field.ErrorList) field.ErrorList {
	var decoded T
	if errs := strictjson.Decode((*jsondoc.Document)(document).Root(), &decoded, nil); len(errs) > 0 {
		return errs
	}
	return add(index, &decoded)
}

// validateMetadata looks only at what users write. An API server drops a namespace here, and sets the rest.
func validateMetadata(metadata *metav1.ObjectMeta) field.ErrorList {
	written := &metav1.ObjectMeta{Name: metadata.Name, Labels: metadata.Labels, Annotations: metadata.Annotations}
	return apivalidation.ValidateObjectMeta(written, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
}

// oneOf checks a required enumeration.
func oneOf[T ~string](path *field.Path, value T, supported ...T) field.ErrorList {
	switch {
	case value == "":
		return field.ErrorList{field.Required(path, fmt.Sprintf("one of %q", supported))}
	case !slices.Contains(supported, value):
		return field.ErrorList{field.NotSupported(path, value, supported)}
	}
	return nil
}

// optionalOneOf checks an enumeration that may be left out.
func optionalOneOf[T ~string](path *field.Path, value *T, supported ...T) field.ErrorList {
	if value == nil {
		return nil
	}
	return oneOf(path, *value, supported...)
}

// invalid turns the complaints of one of Kubernetes' name checks into errors.
func invalid(path *field.Path, value string, complaints []string) (errs field.ErrorList) {
	for _, complaint := range complaints {
		errs = append(errs, field.Invalid(path, value, complaint))
	}
	return errs
}

func matchOrAll(match *registrationv1.MatchResources) registrationv1.MatchResources {
	if match == nil {
		return registrationv1.MatchResources{}
	}
	return *match
}
