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
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/celimage"
	"github.com/gavel-policy/gavel/rules/internal/cellint"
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
	AppliesTo    string                    `json:"appliesTo"`
	PodTemplates []podspec.Template        `json:"podTemplates"`
	Lookups      []lookupSpec              `json:"lookups"`
	Variables    []registrationv1.Variable `json:"variables"`
	Validations  []validationSpec          `json:"validations"`
	Mutations    []mutationSpec            `json:"mutations"`
}

// library is what every expression of this module has besides Kubernetes' CEL.
var library = &celenv.Library{Options: append(celimage.Options(), celgo.Variable(nowName, celgo.TimestampType)), Pure: celimage.Functions()}

type module struct{}

// New returns the module.
func New() rules.Module { return module{} }

func (module) Name() string { return "cel" }

// program is one compiled Rule.
type program struct {
	onPodSpec bool
	// kinds is set when it applies to the pod spec.
	kinds       workload.Kinds
	lookups     []*lookup
	variables   []celenv.Named
	validations []*validation
	mutations   []*mutation
	mutator     *celenv.Mutator
	schemas     *celenv.Schemas
	uses        celenv.Uses
	costLimit   uint64
}

// builder compiles a program, declaring each name as it comes.
type builder struct {
	*celenv.Compiler
	*program
	names map[string]*celgo.Type
	// typedNames and paths are for lint to check against the schemas.
	typedNames []cellint.TypedName
	paths      []settingsPath
	// shared are the expressions of the lookups and variables, on which any other may depend.
	shared []celenv.Located
	// onlyDeletes says that no request that the rule matches has an object.
	onlyDeletes bool
}

func (b *builder) addErrors(errs ...*field.Error) { b.Errs = append(b.Errs, errs...) }

func (b *builder) declare(name string, declared *celgo.Type, from cellint.FieldRef) {
	b.names[name] = declared
	b.typedNames = append(b.typedNames, cellint.TypedName{Name: name, From: from})
}

func (b *builder) declarations() celenv.Declarations {
	return celenv.Declarations{Authorizer: true, Extra: maps.Clone(b.names)}
}

func (module) Compile(source rules.Settings) (*rules.Rule, error) {
	spec, err := rules.DecodeSettings(source, settings{AppliesTo: appliesToObject})
	if err != nil {
		return nil, err
	}
	if errs := checkCounts(spec, source); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	environment, err := library.For(source.Environment.CEL)
	if err != nil {
		return nil, err
	}
	b := &builder{
		Compiler: environment.Compiler(),
		program:  &program{onPodSpec: spec.AppliesTo == appliesToPodSpec, costLimit: source.Environment.CEL.CostLimit},
		names:    map[string]*celgo.Type{},
	}
	rule := &rules.Rule{Match: b.match(source, spec), AllowExisting: true}
	b.onlyDeletes = len(rule.Match.ResourceRules) > 0 && !slices.ContainsFunc(rule.Match.ResourceRules, func(matched registrationv1.NamedRuleWithOperations) bool {
		return !slices.Equal(matched.Operations, []registrationv1.OperationType{registrationv1.Delete})
	})
	b.compile(spec, source)
	if source.Namespace != "" {
		b.confine(source.Namespace)
	}
	if len(b.Errs) > 0 {
		return nil, b.Errs.ToAggregate()
	}

	p := b.program
	p.uses, rule.ReadsUser = b.Uses(), p.readsUser()
	var mutations []celenv.Mutation
	for _, m := range p.mutations {
		mutations = append(mutations, m.Mutation)
	}
	rule.Reads, rule.Prefetch = append(p.uses.Reads(), p.schemas.Reads(rule.Match, mutations...)...), p.uses.Prefetch()
	// A template is mutated as a Pod, so these kinds' own schemas are not read.
	podspec.AddCustom(rule, p.kinds)
	for _, lookup := range p.lookups {
		rule.Reads = append(rule.Reads, lookup.read)
		if read := lookup.read; len(read.Fields) > 0 {
			lookup.projection = factquery.ProjectionOf(slices.Concat(read.Fields, read.Indexes))
		}
	}
	compiled := p.compiled(environment.Evaluator(source.Environment.CEL))
	if len(p.validations) > 0 {
		rule.Validate = compiled.validate
	}
	if len(p.mutations) > 0 {
		rule.MutateWith(compiled.mutate)
		if rule.Mutates = rules.WholeObject; p.onPodSpec {
			rule.Mutates = rules.PodTemplate
		}
	}
	rule.Codes, rule.Operations, rule.IgnoresContainers = b.codes(), b.checkOperations(), p.ignoresContainers
	rule.Lint = func() field.ErrorList { return b.lint(source, rule.Match) }
	return rule, nil
}

func (b *builder) match(source rules.Settings, spec settings) registrationv1.MatchResources {
	switch {
	case b.onPodSpec:
		var errs field.ErrorList
		b.kinds, errs = podspec.Kinds(spec.PodTemplates, source)
		b.addErrors(errs...)
		b.declare(podSpecName, celgo.DynType, b.fieldRef(fieldpath.Path{"spec"}))
		b.declare(podMetadataName, celgo.DynType, b.fieldRef(fieldpath.Path{"metadata"}))
		// A resize changes the resources of a running pod.
		return rules.Match(append(podspec.Match().ResourceRules, rules.Updates("", []string{"v1"}, "pods/resize"))...)
	case spec.AppliesTo != appliesToObject:
		b.addErrors(field.NotSupported(source.Path().Child("appliesTo"), spec.AppliesTo, []string{appliesToObject, appliesToPodSpec}))
	case len(spec.PodTemplates) > 0:
		b.addErrors(field.Forbidden(source.Path().Child("podTemplates"), "needs appliesTo: podSpec"))
	case len(source.Match.ResourceRules) == 0:
		b.addErrors(field.Required(field.NewPath("spec", "match", "resourceRules"), "name the resources to judge, or set appliesTo: podSpec"))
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
	b.shared = b.Expressions
	if len(spec.Validations)+len(spec.Mutations) == 0 {
		b.addErrors(field.Required(path.Child("validations"), "give at least one validation or mutation"))
	}
	for i, validation := range spec.Validations {
		b.compileValidation(validation, path.Child("validations").Index(i))
	}
	if b.onlyDeletes && len(spec.Mutations) > 0 {
		b.addErrors(field.Forbidden(path.Child("mutations"), "the rule matches only DELETE, which has no object to change"))
	}
	for i, mutation := range spec.Mutations {
		b.compileMutation(mutation, path.Child("mutations").Index(i))
	}
	if b.costLimit > 0 {
		b.schemas = celenv.SharedSchemas(source.Environment)
	} else {
		b.schemas = celenv.NewSchemas(source.Environment)
	}
	b.mutator = celenv.NewMutator(b.schemas, source.Environment.CEL, celenv.AsRule)
}
