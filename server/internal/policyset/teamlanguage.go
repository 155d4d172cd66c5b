package policyset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// confineVersion deals with a language's synced object if a team may have written it. Such a one never joins
// the cluster's policies.
func (f *files) confineVersion(v *version, language rules.Language) {
	namespaced, is := language.(rules.NamespacedLanguage)
	switch kind := v.object.Kind(); {
	case !is:
	case namespaced.IsNamespacedPolicy(kind):
		v.confinedBy = namespaced
		v.compiled, v.bytes = f.compileConfined(v.document), v.specBytes()
		v.lintOnce()
	case namespaced.IsException(kind) && !slices.Contains(f.Limits.ExceptionNamespaces, v.Namespace):
		v.confinedBy = namespaced
		v.compiled = &compiled{problems: []manifest.Problem{v.Problem(strictjson.Mistake(namespacePath, fmt.Sprintf(
			"excuses nothing: a %s counts only in the namespaces that the platform names with --policy-exception-namespaces", v.Kind)))}}
	}
}

// compileConfined is compileAlone for a language's policy.
func (f *files) compileConfined(source document, exceptions ...document) *compiled {
	own := f.fork()
	if !own.confine(source) {
		return own.compiled
	}
	own.environment.Namespace = source.Namespace
	own.compileDocuments(&languageDocuments{source.confinedBy, append([]document{source}, exceptions...)})
	if len(own.exceptions) > 0 || slices.ContainsFunc(own.policies, func(p policy) bool { return p.name != source.qualifiedName() }) {
		own.refuse(source, strictjson.Mistake(nil, fmt.Sprintf("module %q made more of it than the policy %s", source.confinedBy.Name(), source.qualifiedName())))
	}
	return own.compiled
}

// confineBinding is confineRule for a language's policy.
func (l *loader) confineBinding(entry sourcedEntry, scope writtenMatch) {
	entry.Namespace, entry.MatchGroup, entry.RepeatGroup = entry.source.Namespace, "", ""
	all, path := scope.Source.ResourceRules, scope.path.Child("resourceRules")
	written := entry.source.object.Get(strings.Split(path.String(), ".")...).Len()
	l.confineEntry(entry, all[:min(written, len(all))], path, specPath)
}

// whyTakenByFile lets a file's policy keep its name, though that is among the cluster's.
func (f *files) whyTakenByFile(added *version) refusal {
	if added.confinedBy == nil {
		return refusal{}
	}
	for _, taken := range f.byLanguage[added.language].policies {
		if taken.name == added.qualifiedName() && taken.documents[0].Kind == added.Kind {
			return refuseFor(gavelv1.SyncedObject_REASON_NAME_TAKEN, nameTaken(taken.documents[0]))
		}
	}
	return refusal{}
}

// languageExceptions are those that count, of the files and of the cluster, by language.
func (f *files) languageExceptions(synced []*version) map[string][]document {
	found := map[string][]document{}
	for _, language := range f.languages {
		namespaced, is := language.Language.(rules.NamespacedLanguage)
		if !is {
			continue
		}
		all := slices.Clone(language.documents)
		for _, each := range synced {
			if each.language == language.Name() {
				all = append(all, each.document)
			}
		}
		found[language.Name()] = slices.DeleteFunc(all, func(each document) bool { return !namespaced.IsException(each.object.Kind()) })
	}
	return found
}

// withExceptions compiles a namespace's policies again with the exceptions that name them, unless it has before.
func (c *clusterSet) withExceptions(versions []*version, earlier *namespaceSet) []*version {
	for i, v := range versions {
		exceptions := slices.DeleteFunc(slices.Clone(c.languageExceptions[v.language]), func(exception document) bool {
			return !v.confinedBy.Excuses(exception.object, v.object)
		})
		if len(exceptions) == 0 {
			continue
		}
		excused := *v
		excused.sum = c.files.sum(append(sumsOf(exceptions...), v.sum), ruleDigestBytes)
		known := cmp.Or(earlier, &namespaceSet{}).versions
		if at := slices.IndexFunc(known, func(other *version) bool { return other.key == v.key && other.sum == excused.sum }); at >= 0 {
			versions[i] = known[at]
			continue
		}
		excused.compiled = c.files.compileExcused(v, exceptions)
		versions[i] = &excused
	}
	return versions
}

// compileExcused leaves out the exceptions that do not fit within the namespace's limits: the policy still holds.
func (f *files) compileExcused(v *version, exceptions []document) *compiled {
	var warnings []manifest.Problem
	fitting := slices.DeleteFunc(exceptions, func(exception document) bool {
		problems := f.compileConfined(v.document, exception).problems
		if len(problems) > 0 {
			warnings = append(warnings, warningsOf(v.document, strictjson.Mistake(nil, fmt.Sprintf(
				"the %s %q does not excuse it, since that does not fit within a namespace's limits: %s", exception.Kind, exception.Name, problems[0].Message)))...)
		}
		return len(problems) > 0
	})
	result := f.compileConfined(v.document, fitting...)
	if len(result.problems) > 0 {
		return v.compiled
	}
	result.warnings = append(result.warnings, warnings...)
	result.lintOnce()
	return result
}
