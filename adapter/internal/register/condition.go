package register

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These are CEL for match conditions. The API server leaves empty fields out of "request".
const (
	isNamespace = `(request.resource.group == "" && request.resource.resource == "namespaces")`
	// isUnselectable is true of the requests that pass every namespace selector.
	isUnselectable = `(!has(request.namespace) && !` + isNamespace + `)`
	isNamespaced   = `(has(request.namespace) && !` + isNamespace + `)`

	// resourcesPerCondition keeps an expression far below the API server's limit on its length.
	resourcesPerCondition = 100
)

func allOf(expressions ...string) string {
	expressions = slices.DeleteFunc(expressions, func(expression string) bool { return expression == "" })
	if len(expressions) == 0 {
		return "true"
	}
	return strings.Join(expressions, " && ")
}

func anyOf(expressions []string) string { return "(" + strings.Join(expressions, " || ") + ")" }

func isAmong[Text ~string](subject string, values []Text) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(string(value))
	}
	return fmt.Sprintf("%s in [%s]", subject, strings.Join(quoted, ", "))
}

func fits(subject, pattern string) string {
	if pattern == wildcard {
		return ""
	}
	return subject + " == " + strconv.Quote(pattern)
}

// matches is true of the rule's requests, in any version.
func (r webhookRule) matches() string {
	tests := []string{fits("request.resource.group", r.group), fits("request.resource.resource", r.name)}
	if r.subresource != wildcard {
		tests = append(tests, fits(`(has(request.subResource) ? request.subResource : "")`, r.subresource))
	}
	if r.operations != allOperations {
		tests = append(tests, isAmong("request.operation", r.operations.names()))
	}
	switch registrationv1.ScopeType(r.scope) {
	case registrationv1.NamespacedScope:
		tests = append(tests, isNamespaced)
	case registrationv1.ClusterScope:
		tests = append(tests, "!"+isNamespaced)
	default:
	}
	return allOf(tests...)
}

// matchesVersion is true only when a webhook with the rule is sure to be called: it never is for
// a version that is not served.
func (r webhookRule) matchesVersion() string {
	if r.served {
		return ""
	}
	return isAmong("request.requestResource.version", strings.Split(r.versions, ","))
}

// acceptsEitherObject is the API server's test of an object selector.
func (s selector) acceptsEitherObject() string {
	var either []string
	for _, object := range []string{"object", "oldObject"} {
		tests := []string{object + " != null", "has(" + object + ".metadata)"}
		for _, t := range s {
			labels, key := object+".metadata.labels", strconv.Quote(t.Key)
			test := allOf("has("+labels+")", key+" in "+labels)
			if len(t.Values) > 0 {
				test = allOf(test, isAmong(labels+"["+key+"]", t.Values))
			}
			if t.Operator == metav1.LabelSelectorOpNotIn || t.Operator == metav1.LabelSelectorOpDoesNotExist {
				test = "!(" + test + ")"
			}
			tests = append(tests, test)
		}
		either = append(either, allOf(tests...))
	}
	return anyOf(either)
}

// leaveTo returns conditions that turn away what an earlier class matches, its namespace selector
// aside. With when, they do so only where that is true.
func (c *class) leaveTo(earlier *class, when string) (conditions []string) {
	objects := ""
	if !earlier.takesObjectsOf(c) {
		objects = earlier.objects.acceptsEitherObject()
	}
	for rules := range slices.Chunk(c.overlapping(earlier.rules), resourcesPerCondition) {
		var taken []string
		for _, r := range rules {
			taken = append(taken, allOf(r.matches(), r.matchesVersion()))
		}
		conditions = append(conditions, "!("+allOf(when, anyOf(taken), objects)+")")
	}
	return conditions
}

// leaveOutExcluded returns a condition if the class has wildcards that reach what is always excluded.
func (c *class) leaveOutExcluded() []string {
	var excluded []string
	for _, r := range c.overlapping(alwaysExcluded) {
		excluded = append(excluded, r.matches())
	}
	if len(excluded) == 0 {
		return nil
	}
	return []string{"!" + anyOf(excluded)}
}
