package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/workload"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
	"github.com/gavel-policy/gavel/rules/kyverno/internal/library"
)

// Policy is a compiled policy of either kind. It is immutable.
type Policy struct {
	// Name is NAMESPACE/NAME for a Namespaced kind.
	Name string
	// Source is its document.
	Source *rules.Object
	// Documents are indexes: its own, and then those of its exceptions.
	Documents []int
	Mutates   bool

	namespace string
	// match has the rules of the controllers too.
	match          registrationv1.MatchResources
	actions        []registrationv1.ValidationAction
	ignoresFailure bool
	skipsAdmission bool

	// program is nil if the policy has a mistake.
	program     *program
	controllers workload.Kinds
	// forControllers has a ValidatingPolicy's programs by the controller's resource.
	forControllers map[string]*program
	exceptions     []*exception

	evaluator *celenv.Evaluator
	costLimit uint64
	schemas   *celenv.Schemas
	mutator   *celenv.Mutator
}

// Set is what came of some documents. While it has Problems, none of its policies may be run.
type Set struct {
	Policies           []*Policy
	Problems, Warnings []rules.Problem
}

type loader struct {
	Set
	rules.Environment
	cel       *celenv.Environment
	evaluator *celenv.Evaluator
	newScope  func() *fastcel.Scope
	schemas   *celenv.Schemas
	// guessKind may be nil.
	guessKind library.KindFinder
}

// Load compiles documents. It turns to guessKind, which may be nil, for a resource that is neither built in nor defined.
func Load(documents []*rules.Object, environment rules.Environment, guessKind library.KindFinder) Set {
	l := &loader{Environment: environment, schemas: celenv.SharedSchemas(environment), guessKind: guessKind}
	var err error
	if l.cel, err = library.NewEnvironment(environment.CEL); err != nil {
		l.note(0, field.ErrorList{strictjson.Mistake(nil, err.Error())}, nil)
		return l.Set
	}
	l.evaluator, l.newScope = l.cel.Evaluator(environment.CEL)
	var exceptions []*exception
	taken := map[[2]string]bool{}
	for i, document := range documents {
		if IsPassedOver(document) || !l.note(i, checkKind(document.Kind()), nil) {
			continue
		}
		key := [2]string{document.Kind().Kind, nameOf(document)}
		l.note(i, checkName(document, taken[key]), nil)
		if taken[key] = true; IsException(document.Kind()) {
			exceptions = append(exceptions, l.loadException(i, document))
		} else {
			l.Policies = append(l.Policies, l.loadPolicy(i, document))
		}
	}
	l.attach(exceptions)
	return l.Set
}

// note reports whether there are no errors among these.
func (l *loader) note(document int, errs, warnings field.ErrorList) bool {
	for _, err := range errs {
		l.Problems = append(l.Problems, rules.Problem{Document: document, Err: err})
	}
	for _, err := range warnings {
		l.Warnings = append(l.Warnings, rules.Problem{Document: document, Err: err})
	}
	return len(errs) == 0
}

func checkName(document *rules.Object, isTaken bool) field.ErrorList {
	switch name := document.Name(); {
	case name == "":
		return field.ErrorList{field.Required(namePath, "")}
	case strings.Contains(name+document.Namespace(), "/"):
		return field.ErrorList{field.Invalid(namePath, name, "neither a name nor a namespace may have a slash")}
	case isTaken:
		return field.ErrorList{strictjson.Mistake(namePath, fmt.Sprintf("the name is taken by another %s", document.Kind().Kind))}
	}
	return nil
}

func (l *loader) findKind(resource schema.GroupVersionResource) (schema.GroupVersionKind, bool) {
	kind, found := l.schemas.Kind(resource)
	if !found && l.guessKind != nil {
		return l.guessKind(resource)
	}
	return kind, found
}

// decode reports whether the document has the types of its kind.
func decode[Spec any](l *loader, i int, document *rules.Object) (_ *Spec, ok bool) {
	var decoded envelope[Spec]
	errs, warnings := strictjson.DecodeLeniently(documentOf(document).Root(), &decoded, nil)
	if IsException(document.Kind()) {
		// Without a field that was meant to narrow it, an exception would excuse everything.
		errs, warnings = append(errs, warnings...), nil
	}
	return &decoded.Spec, l.note(i, errs, warnings)
}

func (l *loader) loadPolicy(i int, document *rules.Object) *Policy {
	p := &Policy{
		Name: nameOf(document), Source: document, Documents: []int{i}, Mutates: strings.HasSuffix(document.Kind().Kind, mutatingKind),
		evaluator: l.evaluator, costLimit: l.CEL.CostLimit, schemas: l.schemas,
	}
	if IsNamespaced(document.Kind()) {
		p.namespace = namespaceOf(document)
	}
	s, ok := decode[spec](l, i, document)
	if !ok || !l.note(i, s.refuseUnsupported(), nil) || !l.note(i, s.check(p.Mutates), slices.Concat(s.idleRules(), s.unknownControllers())) {
		return p
	}
	p.controllers, p.actions = s.controllers(), s.ValidationActions
	p.match, p.skipsAdmission = withControllers(s.MatchConstraints, p.controllers), s.Evaluation.Admission.is(false)
	if p.skipsAdmission && !l.Audit {
		l.note(i, nil, field.ErrorList{strictjson.Mistake(specPath.Child("evaluation", "admission", "enabled"), "the policy judges no write and no manifest")})
	}
	p.ignoresFailure = *cmp.Or(s.FailurePolicy, new(registrationv1.Fail)) == registrationv1.Ignore
	p.mutator = celenv.NewMutator(l.schemas, l.CEL, celenv.Dialect(s.Evaluation.UseServerSideApply))
	compiled, errs := l.compileProgram(s, p.namespace)
	if len(errs) == 0 && !p.Mutates {
		p.forControllers, errs = l.compileForControllers(s, p)
	}
	if l.note(i, errs, nil) {
		p.program = compiled
	}
	return p
}

func (l *loader) compileForControllers(s *spec, p *Policy) (programs map[string]*program, errs field.ErrorList) {
	programs = map[string]*program{}
	for i, kind := range p.controllers {
		if i > 0 && slices.Equal(kind.Template, p.controllers[i-1].Template) {
			programs[kind.Resource] = programs[p.controllers[i-1].Resource]
		} else if programs[kind.Resource], errs = l.compileProgram(s.forTemplate(kind.Template), p.namespace); len(errs) > 0 {
			for _, err := range errs {
				err.Detail = "as autogen writes it for " + kind.Resource + ": " + err.Detail
			}
			return nil, errs
		}
	}
	return programs, nil
}
