package celenv

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/utils/lru"

	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/patch"
)

var crdKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// Schemas knows the built-in kinds and those that the policy files define, and asks the cluster for the rest.
type Schemas struct {
	inFiles map[schema.GroupVersionKind]*definition
	// resources has the kinds in the files, then the built-in ones.
	resources []kinds.Resource
	stored    map[storedKey]*rules.Object
}

// definition is one version of a CustomResourceDefinition. Each form is built on first use.
type definition struct {
	decoded  func() (*apiextensionsv1.CustomResourceDefinition, error)
	merges   func() (patch.Type, error)
	defaults func() (*defaults.CRD, error)
}

// NewSchemas picks the CustomResourceDefinitions out of a policy set's objects.
func NewSchemas(environment rules.Environment) *Schemas {
	schemas := &Schemas{inFiles: map[schema.GroupVersionKind]*definition{}, stored: map[storedKey]*rules.Object{}}
	for _, object := range environment.Objects {
		if object.Kind() != crdKind {
			continue
		}
		// The loader reports a definition that cannot be read.
		resources, _ := kinds.FromCRD([]byte(object.JSON()))
		for _, resource := range resources {
			schemas.inFiles[kindOf(resource)] = cachedDefinition(object.JSON(), resource.Version)
		}
		schemas.resources = append(schemas.resources, resources...)
	}
	schemas.resources = append(schemas.resources, kinds.ParseRelease(environment.CEL.KubernetesVersion).Resources()...)
	return schemas
}

func kindOf(resource kinds.Resource) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: resource.Group, Version: resource.Version, Kind: resource.Kind}
}

func newDefinition(text, version string) *definition {
	d := &definition{}
	d.decoded = func() (*apiextensionsv1.CustomResourceDefinition, error) {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		err := kjson.Unmarshal([]byte(text), crd)
		apiextensionsv1.SetDefaults_CustomResourceDefinition(crd)
		return crd, err
	}
	d.defaults = sync.OnceValues(func() (*defaults.CRD, error) { return defaults.NewCRD([]byte(text)) })
	d.merges = sync.OnceValues(func() (patch.Type, error) {
		crd, err := d.decoded()
		if err != nil {
			return patch.Type{}, err
		}
		document, err := builder.BuildOpenAPIV3(crd, version, builder.Options{})
		if err != nil {
			return patch.Type{}, err
		}
		converter, err := managedfields.NewTypeConverter(document.Components.Schemas, crd.Spec.PreserveUnknownFields)
		if err != nil {
			return patch.Type{}, err
		}
		return patch.TypeOf(converter, schema.GroupVersionKind{Group: crd.Spec.Group, Version: version, Kind: crd.Spec.Names.Kind})
	})
	return d
}

// Resource finds a kind that is built in, in exactly that version, or defined in the files.
func (s *Schemas) Resource(kind schema.GroupVersionKind) (kinds.Resource, bool) {
	at := slices.IndexFunc(s.resources, func(resource kinds.Resource) bool { return kindOf(resource) == kind })
	if at < 0 {
		return kinds.Resource{}, false
	}
	return s.resources[at], true
}

// Kind finds what a resource serves, if that is built in or defined in the files.
func (s *Schemas) Kind(resource schema.GroupVersionResource) (_ schema.GroupVersionKind, found bool) {
	for _, known := range s.resources {
		if known.GroupResource().WithVersion(known.Version) == resource {
			return kindOf(known), true
		}
	}
	return schema.GroupVersionKind{}, false
}

// CRD returns the definition of a kind in the files: nil if there is none, or it cannot be read.
func (s *Schemas) CRD(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
	if definition := s.inFiles[kind]; definition != nil {
		if crd, err := definition.decoded(); err == nil {
			return crd
		}
	}
	return nil
}

type storedKey struct {
	object    *rules.Object
	namespace string
}

// Stored returns an object of the policy files as a cluster would hold it in a namespace, or in none.
// It gives the same pointer each time, and may be called only while loading.
func (s *Schemas) Stored(object *rules.Object, namespace string) *rules.Object {
	key := storedKey{object, namespace}
	if s.stored[key] == nil {
		s.stored[key] = s.store(object, namespace)
	}
	return s.stored[key]
}

// store leaves an object that does not fit its schema as it is written, for the expressions to fail on.
func (s *Schemas) store(object *rules.Object, namespace string) *rules.Object {
	apply := defaults.Apply
	if definition := s.inFiles[object.Kind()]; definition != nil {
		crd, err := definition.defaults()
		if err != nil {
			return object
		}
		apply = crd.Apply
	}
	content := object.Unstructured()
	content.SetNamespace(namespace)
	if apply(content.Object) != nil {
		return object
	}
	stored, _ := Encode(content.Object)
	return cmp.Or(stored, object)
}

// Reads declares schema queries if a mutation merges, and a matched kind may be one that only the cluster knows.
func (s *Schemas) Reads(match registrationv1.MatchResources, mutations ...Mutation) []rules.Read {
	if !slices.ContainsFunc(mutations, func(m Mutation) bool { return m.Type == registrationv1.PatchTypeApplyConfiguration }) {
		return nil
	}
	if _, complete := s.Matched(match); complete {
		return nil
	}
	return []rules.Read{{Schema: true}}
}

// Target is a resource, or one of its subresources.
type Target struct {
	kinds.Resource
	Subresource string
}

// Matched lists the known targets that resource rules name, and says whether there can be no others.
func (s *Schemas) Matched(match registrationv1.MatchResources) (targets []Target, complete bool) {
	complete = len(match.ResourceRules) > 0
	for _, rule := range match.ResourceRules {
		for _, entry := range rule.Resources {
			name, subresource := resourcerule.Split(entry)
			before := len(targets)
			for _, resource := range s.resources {
				if resourcerule.Matches(name, resource.Name) && resourcerule.Has(rule.APIGroups, resource.Group) && resourcerule.Has(rule.APIVersions, resource.Version) {
					targets = append(targets, Target{resource, subresource})
				}
			}
			complete = complete && len(targets) > before && name != resourcerule.Wildcard
		}
		// One rule often lists several groups and several resources, of which only some pairs exist.
		for _, group := range rule.APIGroups {
			complete = complete && slices.ContainsFunc(targets, func(t Target) bool { return t.Group == group })
		}
	}
	return targets, complete
}

// definitionCache remembers definitions by their text, since a fact is parsed anew for each call, and each rule has its own Schemas.
var definitionCache = lru.New(128)

// MergeType finds the schema by which a kind merges, if it is built in or defined in the files.
func (s *Schemas) MergeType(kind schema.GroupVersionKind) (_ patch.Type, found bool) {
	if definition := s.inFiles[kind]; definition != nil {
		merges, err := definition.merges()
		return merges, err == nil
	}
	return patch.BuiltIn(kind)
}

// definitionOf asks the cluster about a kind that the files do not define.
// There is no fallback: without a schema, lists would be replaced where they should merge.
func (s *Schemas) definitionOf(request *rules.Request) (*definition, error) {
	kind := request.Target.Kind
	if found := s.inFiles[kind]; found != nil {
		return found, nil
	}
	if _, builtIn := kinds.ByKind(kind); builtIn {
		return nil, fmt.Errorf("an ApplyConfiguration needs the schema of %s %s, which Gavel lacks: use a JSONPatch", kind.GroupVersion(), kind.Kind)
	}
	answer, err := request.Facts.Lookup(rules.Query{Kind: kind, Schema: true})
	if err != nil && !errors.Is(err, rules.ErrKindNotServed) {
		return nil, err
	}
	if len(answer.Objects) == 0 {
		return nil, fmt.Errorf("an ApplyConfiguration needs the schema of %s %s, which has no CustomResourceDefinition", kind.GroupVersion(), kind.Kind)
	}
	return cachedDefinition(answer.Objects[0].JSON(), kind.Version), nil
}

func cachedDefinition(text, version string) *definition {
	key := sha256.Sum256([]byte(version + " " + text))
	if known, found := definitionCache.Get(key); found {
		return known.(*definition)
	}
	made := newDefinition(strings.Clone(text), strings.Clone(version))
	definitionCache.Add(key, made)
	return made
}
