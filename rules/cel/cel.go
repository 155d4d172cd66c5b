// Package cel is the module for users' own rules: CEL as in Kubernetes' admission policies, plus
// lookups of other objects, the time, field paths, and rules written once against the pod spec.
package cel

import (
	"maps"
	"slices"

	celgo "github.com/google/cel-go/cel"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/podspec"
)

// The names that this module adds to those of an admission policy.
const (
	nowName         = "now"
	podSpecName     = "podSpec"
	podMetadataName = "podMetadata"
	itemName        = "item"
	keyName         = "key"
	lookupPrefix    = "lookups."
)

const (
	appliesToObject  = "object"
	appliesToPodSpec = "podSpec"
)

type settings struct {
	AppliesTo   string                    `json:"appliesTo"`
	Lookups     []lookupSpec              `json:"lookups"`
	Variables   []registrationv1.Variable `json:"variables"`
	Validations []validationSpec          `json:"validations"`
	Mutations   []registrationv1.Mutation `json:"mutations"`
}

type module struct{}

// New returns the module.
func New() rules.Module { return module{} }

func (module) Name() string { return "cel" }

// program is one compiled Rule.
type program struct {
	onPodSpec   bool
	lookups     []*lookup
	variables   []celenv.Named
	validations []*validation
	mutations   []celenv.Mutation
	schemas     *celenv.Schemas
	uses        celenv.Uses
}

// sharedExpressions are those of the variables and lookups, on which any other may depend. Some are nil.
func (p *program) sharedExpressions() (shared []*celenv.Expression) {
	for _, variable := range p.variables {
		shared = append(shared, variable.Expression)
	}
	for _, lookup := range p.lookups {
		shared = append(shared, lookup.key, lookup.namespace)
	}
	return shared
}

// builder compiles a program, declaring each name as it comes.
type builder struct {
	*celenv.Compiler
	*program
	names  map[string]*celgo.Type
	places map[string]celenv.Place
	// written are the paths in the settings, for lint to check against the schemas.
	written []writtenPlace
	// onlyDeletes says that no request that the rule matches has an object.
	onlyDeletes bool
}

func (b *builder) refuse(errs ...*field.Error) { b.Errs = append(b.Errs, errs...) }

func (b *builder) declarations() celenv.Declarations {
	return celenv.Declarations{Authorizer: true, Extra: maps.Clone(b.names), Places: maps.Clone(b.places)}
}

func (module) Compile(source rules.Settings) (*rules.Rule, error) {
	spec, err := rules.DecodeSettings(source, settings{AppliesTo: appliesToObject})
	if err != nil {
		return nil, err
	}
	environment, err := celenv.New(source.Environment.CEL.KubernetesVersion)
	if err != nil {
		return nil, err
	}
	b := &builder{
		Compiler: environment.Compiler(),
		program:  &program{onPodSpec: spec.AppliesTo == appliesToPodSpec},
		places:   map[string]celenv.Place{},
		names:    map[string]*celgo.Type{nowName: celgo.TimestampType},
	}
	rule := &rules.Rule{Match: b.match(source, spec.AppliesTo), AllowExisting: true}
	b.onlyDeletes = len(rule.Match.ResourceRules) > 0 && !slices.ContainsFunc(rule.Match.ResourceRules, func(matched registrationv1.NamedRuleWithOperations) bool {
		return !slices.Equal(matched.Operations, []registrationv1.OperationType{registrationv1.Delete})
	})
	b.compile(spec, source)
	if len(b.Errs) > 0 {
		return nil, b.Errs.ToAggregate()
	}

	p := b.program
	p.uses = b.Uses()
	rule.Reads, rule.Prefetch = append(p.uses.Reads(), p.schemas.Reads(rule.Match, p.mutations)...), p.uses.Prefetch()
	for _, lookup := range p.lookups {
		rule.Reads = append(rule.Reads, lookup.read)
		lookup.kept = projectionOf(lookup.read)
	}
	if len(p.validations) > 0 {
		rule.Validate = p.validate
		if options := source.Environment.CEL; !options.ReferenceOnly {
			rule.Validate = p.compiled(environment.Library(), options.Evaluated).validate
		}
	}
	if len(p.mutations) > 0 {
		rule.Mutate = p.mutate
	}
	rule.Lint = func() field.ErrorList { return b.lint(source, rule.Match) }
	return rule, nil
}

func (b *builder) match(source rules.Settings, appliesTo string) registrationv1.MatchResources {
	switch {
	case b.onPodSpec:
		b.names[podSpecName], b.names[podMetadataName] = celgo.DynType, celgo.DynType
		b.places[podSpecName], b.places[podMetadataName] = b.place(fieldpath.Path{"spec"}), b.place(fieldpath.Path{"metadata"})
		// A resize changes the resources of a running pod.
		return rules.Match(append(podspec.Match().ResourceRules, rules.Updates("", []string{"v1"}, "pods/resize"))...)
	case appliesTo != appliesToObject:
		b.refuse(field.NotSupported(source.Path().Child("appliesTo"), appliesTo, []string{appliesToObject, appliesToPodSpec}))
	case len(source.Match.ResourceRules) == 0:
		b.refuse(field.Required(field.NewPath("spec", "match", "resourceRules"), "name the resources to judge, or set appliesTo: podSpec"))
	}
	return registrationv1.MatchResources{ResourceRules: source.Match.ResourceRules, MatchPolicy: source.Match.MatchPolicy}
}

// compile goes in the order in which names become visible: lookups, then variables, then the rest.
func (b *builder) compile(spec settings, source rules.Settings) {
	path := source.Path()
	for i, lookup := range spec.Lookups {
		b.compileLookup(lookup, path.Child("lookups").Index(i))
	}
	b.variables = b.Variables(spec.Variables, path.Child("variables"), b.declarations())
	if len(spec.Validations)+len(spec.Mutations) == 0 {
		b.refuse(field.Required(path.Child("validations"), "give at least one validation or mutation"))
	}
	for i, validation := range spec.Validations {
		b.compileValidation(validation, path.Child("validations").Index(i))
	}
	if b.onlyDeletes && len(spec.Mutations) > 0 {
		b.refuse(field.Forbidden(path.Child("mutations"), "the rule matches only DELETE, which has no object to change"))
	}
	for i, mutation := range spec.Mutations {
		b.mutations = append(b.mutations, b.Mutation(mutation, path.Child("mutations").Index(i), b.declarations()))
	}
	b.schemas = celenv.NewSchemas(source.Environment.Objects)
}
