package cel

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/text/suggest"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/cellint"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

// settingsPath is a path in the settings. A mistyped one finds nothing, and so lets everything through.
type settingsPath struct {
	cellint.FieldRef
	at *field.Path
}

// fieldRef is in the pod when the program applies to the pod spec, and otherwise in the object.
func (b *builder) fieldRef(alternatives ...fieldpath.Path) cellint.FieldRef {
	if b.onPodSpec {
		return cellint.FieldRef{Kind: podKind, Paths: alternatives}
	}
	return cellint.FieldRef{Paths: alternatives}
}

func (b *builder) checkPathIn(kind schema.GroupVersionKind, text string, at *field.Path) {
	b.paths = append(b.paths, settingsPath{cellint.FieldRef{Kind: kind, Paths: []fieldpath.Path{b.parsePath(text, at)}}, at})
}

func joinPaths(starts []fieldpath.Path, steps fieldpath.Path) []fieldpath.Path {
	whole := make([]fieldpath.Path, len(starts))
	for i, start := range starts {
		whole[i] = slices.Concat(start, steps)
	}
	return whole
}

func (b *builder) codes() []string {
	codes := []string{codeError}
	for _, v := range b.validations {
		codes = append(codes, v.code)
	}
	return codes
}

func (p *program) ignoresContainers(code string) bool {
	return (code != codeError || len(p.mutations) == 0) && !slices.ContainsFunc(p.validations, func(v *validation) bool {
		at, _ := fieldpath.Parse(v.field) // It has been parsed before.
		return (code == v.code || code == codeError) &&
			(cellint.InContainers(at) || slices.ContainsFunc(v.forEach, cellint.InContainers) || cellint.ReadsContainers(v.trace(), podSpecName))
	})
}

func (b *builder) checkOperations() rules.OperationChecks {
	program := cellint.Program{Compiler: b.Compiler, Lazy: map[string][]*celenv.Expression{}}
	for _, l := range b.lookups {
		program.Lazy[lookupPrefix+l.name] = []*celenv.Expression{l.namespace, l.key}
	}
	for _, v := range b.validations {
		if len(v.forEach) > 0 {
			program.OnObject = append(program.OnObject, v.expression)
		} else {
			program.Always = append(program.Always, v.expression)
		}
	}
	for _, mutation := range b.mutations {
		program.OnObject = append(program.OnObject, mutation.Expression)
	}
	return program.CheckOperations()
}

func (b *builder) lint(source rules.Settings, matched registrationv1.MatchResources) field.ErrorList {
	linter := cellint.New(b.Compiler, b.schemas, matched)
	var warnings field.ErrorList
	b.Environment.WithSharedCheckers(func() { warnings = linter.TypeCheck(schema.GroupVersionKind{}, b.typedNames...) })
	for _, path := range b.paths {
		if mistake := linter.CheckField(path.FieldRef); mistake != "" {
			warnings = append(warnings, strictjson.Mistake(path.at, mistake))
		}
	}
	for _, lookup := range b.lookups {
		if mistake := checkBuiltInKind(lookup.read.Kind, kinds.ParseRelease(source.Environment.CEL.KubernetesVersion)); mistake != "" {
			warnings = append(warnings, strictjson.Mistake(lookup.path.Child("kind"), mistake))
		}
		for _, expression := range b.Expressions {
			for _, mistake := range lookup.undeclaredFields(expression.Expression) {
				warnings = append(warnings, strictjson.Mistake(lookup.path.Child("fields"), mistake))
			}
		}
	}
	if len(b.validations) > 0 {
		for _, bypass := range linter.SubresourceBypasses(source.Match) {
			warnings = append(warnings, strictjson.Mistake(field.NewPath("spec", "match"), bypass))
		}
	}
	if b.costLimit > 0 && len(warnings) > maxWarnings {
		return slices.Clone(warnings[:maxWarnings])
	}
	return warnings
}

// checkBuiltInKind finds a kind or a version that its built-in API group lacks.
func checkBuiltInKind(kind schema.GroupVersionKind, release kinds.Release) string {
	var inGroup, versions []string
	for _, resource := range release.Resources() {
		if resource.Group == kind.Group {
			inGroup = append(inGroup, resource.Kind)
			if resource.Kind == kind.Kind {
				versions = append(versions, resource.Version)
			}
		}
	}
	if len(versions) > 0 && !slices.Contains(versions, kind.Version) {
		return fmt.Sprintf("%s is served in %q, so the lookup finds nothing", kind.Kind, versions)
	}
	if len(inGroup) == 0 || slices.Contains(inGroup, kind.Kind) {
		return ""
	}
	return fmt.Sprintf("%s has no kind %q, so the lookup finds nothing%s", kind.GroupVersion(), kind.Kind, suggest.Hint(kind.Kind, inGroup))
}
