package policyset

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/internal/match"
)

var namespacePath = field.NewPath("metadata", "namespace")

// confine sets the loader up for one namespaced document, and reports whether that may be compiled at all.
func (l *loader) confine(source document) bool {
	// The params among the files may be other namespaces'.
	l.environment.Objects = objectsOf(slices.DeleteFunc(slices.Clone(l.others), func(other document) bool { return !other.isDefinition() }))
	l.environment.CEL.CostLimit = l.Limits.MaxCost
	size := source.specBytes()
	switch reasons := validation.IsDNS1123Label(source.Namespace); {
	case source.Namespace == "":
		l.refuse(source, field.Required(namespacePath, "a file must say which namespace it is for"))
	case len(reasons) > 0:
		l.refuse(source, field.Invalid(namespacePath, source.Namespace, reasons[0]))
	case size > l.Limits.MaxBytes:
		l.refuse(source, strictjson.Mistake(specPath, fmt.Sprintf("has %d bytes as JSON, and the platform's limit is %d", size, l.Limits.MaxBytes)))
	}
	return len(l.problems) == 0
}

// confineRule refuses what a NamespacedRule asks for and may not have. It cuts wildcards, and the module's own scope, down to the list.
func (l *loader) confineRule(entry sourcedEntry, spec ruleSpec) {
	if spec.AllowNamespacedExceptions {
		l.refuse(entry.source, field.Forbidden(specPath.Child("allowNamespacedExceptions"), "only for a Rule: a namespace can always excuse its own rules"))
	}
	l.confineEntry(entry, spec.Match.ResourceRules, matchPath.Child("resourceRules"), specPath.Child("settings"))
}

// confineEntry is given the resource rules that the team wrote, and where those and the rule's reads are written.
func (l *loader) confineEntry(entry sourcedEntry, written []registrationv1.NamedRuleWithOperations, rulesPath, readsPath *field.Path) {
	mistakes := len(l.problems)
	for i, rule := range written {
		l.refuse(entry.source, l.refuseOffList(entry.source.Kind, rule, rulesPath.Index(i))...)
	}
	l.confineReads(entry.source, readsPath, entry.Rule.Reads)
	l.confineReads(entry.source, specPath.Child("matchConditions"), entry.Filter.Conditions.Reads)
	// The engine reads such a kind as an owner. Its plural is only the author's word.
	for _, custom := range entry.Rule.Workloads {
		for _, resource := range []schema.GroupResource{l.resourceOf(custom.Kind), {Group: custom.Kind.Group, Resource: custom.Resource}} {
			if !l.Limits.Allows(resource) {
				l.refuse(entry.source, strictjson.Mistake(specPath.Child("settings"), fmt.Sprintf("a NamespacedRule cannot have pod templates in %s: %s", resource, l.allowedText())))
			}
		}
	}
	// A wildcard asks for the schemas of custom kinds, which the adapter may have no right to.
	if !slices.ContainsFunc(l.Limits.Resources, isCustomResource) {
		entry.Rule.Reads = slices.DeleteFunc(slices.Clone(entry.Rule.Reads), func(read rules.Read) bool { return read.Schema })
	}

	entry.Scope = l.narrowed(entry.Scope)
	entry.Rule.Match = entry.Scope.Source
	if len(l.problems) == mistakes && (len(entry.Scope.Rules) == 0 || len(match.Intersect(entry.Scope, entry.Filter.Matcher)) == 0) {
		l.refuse(entry.source, strictjson.Mistake(specPath, "matches nothing that a "+entry.source.Kind+" may: "+l.allowedText()))
	}
	if entry.Rule.Meter != nil {
		entry.Rule.Meter = nil
		l.warn(entry.source, strictjson.Mistake(specPath.Child("module"),
			"a NamespacedRule takes no claims and charges no quota: it sees only its namespace's stored objects, so two writes at one moment can both pass"))
	}
}

func isCustomResource(text string) bool {
	_, isBuiltIn := kinds.ByResource(schema.ParseGroupResource(text).WithVersion("v1"))
	return !isBuiltIn
}

// narrowed cuts a scope down to the list. Thousands of rules have a few scopes between them, and share them.
func (l *loader) narrowed(scope *match.Matcher) *match.Matcher {
	key, _ := json.Marshal(scope.Source) // Strings always encode.
	if known, found := l.scopes.Get(string(key)); found {
		return known.(*match.Matcher)
	}
	source := scope.Source
	source.ResourceRules = nil
	for _, rule := range match.Intersect(scope, l.allowedWrites()) {
		alike := slices.IndexFunc(source.ResourceRules, func(other registrationv1.NamedRuleWithOperations) bool {
			return slices.Equal(other.APIGroups, rule.APIGroups) && slices.Equal(other.APIVersions, rule.APIVersions) && slices.Equal(other.Operations, rule.Operations)
		})
		if alike < 0 {
			source.ResourceRules = append(source.ResourceRules, registrationv1.NamedRuleWithOperations{RuleWithOperations: rule})
		} else {
			source.ResourceRules[alike].Resources = append(source.ResourceRules[alike].Resources, rule.Resources...)
		}
	}
	narrowed, _ := match.Compile(source, l.release, nil) // Its selectors have compiled before.
	l.scopes.Add(string(key), narrowed)
	return narrowed
}

func (l *loader) allowedText() string {
	return "the platform allows CREATE and UPDATE of " + cmp.Or(strings.Join(l.Limits.Resources, ", "), "no resource")
}

func (l *loader) allowedWrites() *match.Matcher {
	var allowed []registrationv1.NamedRuleWithOperations
	for _, text := range l.Limits.Resources {
		resource := schema.ParseGroupResource(text)
		at := slices.IndexFunc(allowed, func(rule registrationv1.NamedRuleWithOperations) bool { return rule.APIGroups[0] == resource.Group })
		if at < 0 {
			at, allowed = len(allowed), append(allowed, rules.Writes(resource.Group, []string{resourcerule.Wildcard}))
			allowed[at].Scope = new(registrationv1.NamespacedScope)
		}
		allowed[at].Resources = append(allowed[at].Resources, resource.Resource)
		builtIn, isBuiltIn := kinds.ByResource(resource.WithVersion("v1"))
		for _, subresource := range policyapi.Subresources {
			if slices.Contains(builtIn.Subresources, subresource) || !isBuiltIn && subresource == "scale" {
				allowed[at].Resources = append(allowed[at].Resources, resourcerule.Join(resource.Resource, subresource))
			}
		}
	}
	if len(allowed) == 0 {
		allowed = append(allowed, registrationv1.NamedRuleWithOperations{}) // No rules at all would match everything.
	}
	matcher, _ := match.Compile(rules.Match(allowed...), l.release, nil) // It has no selector.
	return matcher
}

func (l *loader) refuseOffList(kind string, rule registrationv1.NamedRuleWithOperations, path *field.Path) (errs field.ErrorList) {
	for i, operation := range rule.Operations {
		if operation == registrationv1.Delete || operation == registrationv1.Connect {
			errs = append(errs, strictjson.Mistake(path.Child("operations").Index(i), fmt.Sprintf("a %s cannot match %s: %s", kind, operation, l.allowedText())))
		}
	}
	for i, pattern := range rule.Resources {
		name, subresource := resourcerule.Split(pattern)
		isListed := slices.ContainsFunc(l.Limits.Resources, func(text string) bool {
			listed := schema.ParseGroupResource(text)
			return resourcerule.Matches(name, listed.Resource) && resourcerule.Has(rule.APIGroups, listed.Group)
		})
		if !isListed || subresource != "" && subresource != resourcerule.Wildcard && !slices.Contains(policyapi.Subresources, subresource) {
			errs = append(errs, strictjson.Mistake(path.Child("resources").Index(i), fmt.Sprintf("a %s cannot match %q: %s, and of their %s",
				kind, pattern, l.allowedText(), strings.Join(policyapi.Subresources, ", "))))
		}
	}
	return errs
}

// confineReads goes by what is declared. The engine holds each query to the namespace as well.
func (l *loader) confineReads(source document, path *field.Path, reads []rules.Read) {
	for _, read := range reads {
		var why string
		switch {
		case read.Schema, read.Kind == factquery.NamespaceKind && (read.Name == "" || read.Name == source.Namespace):
		case read.Access:
			why = "has no authorizer"
		case read.Namespace != "" && read.Namespace != source.Namespace:
			why = fmt.Sprintf("reads only in its own namespace, not in %q", read.Namespace)
		case read.Ledger || !l.Limits.Allows(l.resourceOf(read.Kind)):
			why = fmt.Sprintf("cannot read %s: the platform allows %s", factquery.KindName(read.Kind), strings.Join(l.Limits.Resources, ", "))
		}
		if why != "" {
			l.refuse(source, strictjson.Mistake(path, "a "+source.Kind+" "+why))
		}
	}
}

// resourceOf guesses the plural of a custom kind whose definition is not among the files.
func (l *loader) resourceOf(kind schema.GroupVersionKind) schema.GroupResource {
	if known, found := l.catalog.ByKind(kind.GroupKind()); found {
		return known.GroupResource()
	}
	return schema.GroupResource{Group: kind.Group, Resource: kinds.GuessPlural(kind.Kind)}
}

func (l *loader) confineException(exception sourcedException, spec exceptionSpec) {
	for _, required := range []struct{ name, value string }{{"owner", spec.Owner}, {"reason", spec.Reason}, {"expires", spec.Expires}} {
		if strings.TrimSpace(required.value) == "" {
			l.refuse(exception.source, field.Required(specPath.Child(required.name), "a NamespacedException needs an owner, a reason and an expiry"))
		}
	}
	l.confineReads(exception.source, specPath.Child("matchConditions"), exception.Filter.Conditions.Reads)
}

// checkLifetime is apart from compiling, since its answer changes with the time.
func (l *loader) checkLifetime(exception sourcedException) *field.Error {
	limit := l.Limits.MaxExceptionLifetime
	if !exception.source.isNamespaced() || exception.Expires.Sub(cmp.Or(l.Now, time.Now())) <= limit {
		return nil
	}
	span := limit.String()
	if day := 24 * time.Hour; limit%day == 0 {
		span = fmt.Sprint(int(limit/day), " days")
	}
	return strictjson.Mistake(specPath.Child("expires"), "is further ahead than the platform's limit of "+span)
}
