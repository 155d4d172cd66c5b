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
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

// writtenPlace is a path in the settings. A mistyped one finds nothing, and so lets everything through.
type writtenPlace struct {
	celenv.Place
	at *field.Path
}

// place is in the pod when the program applies to the pod spec, and otherwise in the object.
func (b *builder) place(alternatives ...fieldpath.Path) celenv.Place {
	if b.onPodSpec {
		return celenv.Place{Kind: podKind, Paths: alternatives}
	}
	return celenv.Place{Paths: alternatives}
}

func (b *builder) checkPathIn(kind schema.GroupVersionKind, text string, at *field.Path) {
	b.written = append(b.written, writtenPlace{celenv.Place{Kind: kind, Paths: []fieldpath.Path{b.parsePath(text, at)}}, at})
}

func extended(starts []fieldpath.Path, steps fieldpath.Path) []fieldpath.Path {
	whole := make([]fieldpath.Path, len(starts))
	for i, start := range starts {
		whole[i] = slices.Concat(start, steps)
	}
	return whole
}

func (b *builder) lint(source rules.Settings, matched registrationv1.MatchResources) field.ErrorList {
	warnings := b.TypeCheck(b.schemas, matched, schema.GroupVersionKind{})
	for _, written := range b.written {
		if mistake := b.schemas.CheckPlace(matched, written.Place); mistake != "" {
			warnings = append(warnings, strictjson.Mistake(written.at, mistake))
		}
	}
	for _, lookup := range b.lookups {
		if mistake := checkBuiltInKind(lookup.read.Kind); mistake != "" {
			warnings = append(warnings, strictjson.Mistake(lookup.path.Child("kind"), mistake))
		}
		for _, expression := range b.expressions() {
			for _, mistake := range lookup.unkept(expression) {
				warnings = append(warnings, strictjson.Mistake(lookup.path.Child("fields"), mistake))
			}
		}
	}
	if len(b.validations) > 0 {
		for _, escape := range b.Escapes(b.schemas, matched, source.Match) {
			warnings = append(warnings, strictjson.Mistake(field.NewPath("spec", "match"), escape))
		}
	}
	return warnings
}

// expressions lists all that the program has.
func (p *program) expressions() []*celenv.Expression {
	all := p.sharedExpressions()
	for _, v := range p.validations {
		all = append(all, v.expression, v.messageExpression)
	}
	for _, mutation := range p.mutations {
		all = append(all, mutation.Expression)
	}
	return slices.DeleteFunc(all, func(expression *celenv.Expression) bool { return expression == nil })
}

// checkBuiltInKind finds a kind or a version that its built-in API group lacks.
func checkBuiltInKind(kind schema.GroupVersionKind) string {
	var inGroup, versions []string
	for _, resource := range kinds.All() {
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
