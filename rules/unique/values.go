package unique

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

const (
	codeDuplicate = "Duplicate"
	codeTooMany   = "TooMany"
	// maxNewValues is what one admission has the time to claim, as each claim is a write of its own.
	maxNewValues = 250
)

// valueSet is the values that the objects of one kind have at one path.
type valueSet struct {
	kind     schema.GroupVersionKind
	path     fieldpath.Path
	pathText string
	// shared lets the objects of one namespace have the same value.
	shared bool
}

func (v valueSet) valuesOf(object *rules.Object) []string {
	return v.path.Scalars((*jsondoc.Document)(object).Root())
}

// claims has one claim for each value of the object that old lacks. So an object that already shares a
// value, from before the rule, can still be edited.
func (v valueSet) claims(request *rules.Request, old *rules.Object) (claims []rules.Claim) {
	if request.Target.Kind.GroupKind() != v.kind.GroupKind() {
		return nil
	}
	seen := sets.New(v.valuesOf(old)...)
	v.path.Visit((*jsondoc.Document)(request.Object).Root(), func(field string, value jsondoc.Value) {
		if text, _ := value.ScalarText(); text != "" && !seen.Has(text) {
			seen.Insert(text)
			claims = append(claims, rules.Claim{
				Domain: v.kind.GroupKind().String(), Value: text, Field: field, SharedInNamespace: v.shared && !request.ClusterScoped(),
			})
		}
	})
	return claims
}

func (v valueSet) meter(_ context.Context, request *rules.Request) (rules.Result, error) {
	return rules.Result{Claims: v.claims(request, nil)}, nil
}

// validate finds the holders that a cache shows. The claims settle races with those that it does not show yet.
func (v valueSet) validate(_ context.Context, request *rules.Request) (rules.Result, error) {
	result := rules.Result{Claims: v.claims(request, request.OldObject)}
	if len(result.Claims) == 0 {
		return rules.Result{Skipped: fmt.Sprintf("the request gives no %s a new value at %s", v.kind.Kind, v.pathText)}, nil
	}
	if len(result.Claims) > maxNewValues {
		result.Findings = []rules.Finding{{
			Code: codeTooMany, Field: result.Claims[maxNewValues].Field,
			Message: fmt.Sprintf("one write may add at most %d values at %s, and this adds %d: add them in several updates",
				maxNewValues, v.pathText, len(result.Claims)),
		}}
	}
	var added []string
	for _, claim := range result.Claims {
		added = append(added, claim.Value)
	}
	others, err := request.Find(rules.Query{Kind: v.kind, Having: rules.PathMatch{Path: v.pathText, Values: added}})
	if err != nil {
		return rules.Result{}, err
	}
	holders := map[string]*rules.Object{}
	for _, other := range slices.Backward(others) {
		if !v.mayShare(request, other) {
			for _, value := range v.valuesOf(other) {
				holders[value] = other
			}
		}
	}
	for _, claim := range result.Claims {
		if holder := holders[claim.Value]; holder != nil {
			name := strings.TrimPrefix(holder.Namespace()+"/"+holder.Name(), "/")
			result.Findings = append(result.Findings, rules.Finding{
				Code: codeDuplicate, Field: claim.Field,
				Message: fmt.Sprintf("%q is already used by %s %s", claim.Value, v.kind.Kind, name),
			})
		}
	}
	return result, nil
}

func (v valueSet) mayShare(request *rules.Request, other *rules.Object) bool {
	sameName := other.Name() == request.Object.Name()
	if request.ClusterScoped() {
		return sameName
	}
	return other.Namespace() == request.Namespace && (sameName || v.shared)
}
