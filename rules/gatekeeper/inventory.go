package gatekeeper

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/rego"
)

const (
	syncAnnotation = "metadata." + domain + "/requires-sync-data"
	syncRemedy     = "list it in a SyncSet's spec.gvks, or in the Config's spec.sync.syncOnly"
)

var syncAnnotationPath = field.NewPath("metadata", "annotations").Key(syncAnnotation)

// inventoryOf works out which kinds a template in Rego reads. It reports what is wrong the first time.
func (l *loader) inventoryOf(t *template) *rego.Inventory {
	if t.inventory != nil {
		return t.inventory
	}
	if l.point == suitePoint {
		// A Suite's inventory is whatever its cases give, and an object is on the side that its namespace says.
		var given []rego.Synced
		for _, kind := range l.synced {
			given = append(given, rego.Synced{Kind: kind, ClusterScoped: true, Namespaced: true})
		}
		t.inventory = t.rego.Inventory(given, func(*rules.Object) bool { return false })
		return t.inventory
	}
	needs, err := needsOf(t.document)
	if err != nil && len(t.rego.References()) > 0 {
		l.warn(t.document, strictjson.Mistake(syncAnnotationPath, "has no effect: "+err.Error()))
	}
	synced, exclusions := l.synced, l.exclusions
	if len(synced) == 0 {
		synced = append(slices.Concat(needs...), namedKinds(t.rego.References())...)
	}
	served := servedKinds(synced, kinds.ParseRelease(l.environment.CEL.KubernetesVersion))
	t.inventory = t.rego.Inventory(served, func(object *rules.Object) bool {
		if len(exclusions) > 0 && object.Kind() == factquery.NamespaceKind {
			return exclusions.Excludes(match.Sync, object.Name())
		}
		return exclusions.Excludes(match.Sync, object.Namespace())
	})
	if len(t.rego.References()) > 0 {
		l.checkSynced(t, synced, served, needs)
	}
	return t.inventory
}

// checkSynced finds what the template looks for and would never see, which it would take for an empty cluster.
func (l *loader) checkSynced(t *template, synced []schema.GroupVersionKind, served []rego.Synced, needs [][]schema.GroupVersionKind) {
	var missing []string
	for _, reference := range t.rego.References() {
		isMet := slices.ContainsFunc(synced, reference.Fits)
		switch {
		case reference.Kind == "" && len(l.synced) == 0:
			// The kinds that other references spell out say nothing of what this one looks for.
			isMet = slices.ContainsFunc(slices.Concat(needs...), reference.Fits)
		case reference.APIVersion == "":
			// It would take any version, so one that is served must be among them.
			isMet = slices.ContainsFunc(served, func(kind rego.Synced) bool { return reference.Fits(kind.Kind) })
		}
		if !isMet {
			missing = append(missing, strings.TrimSpace(reference.APIVersion+" "+cmp.Or(reference.Kind, "any kind")))
		}
	}
	for _, alternatives := range needs {
		if len(alternatives) > 0 && !slices.ContainsFunc(alternatives, func(kind schema.GroupVersionKind) bool { return slices.Contains(synced, kind) }) {
			missing = append(missing, factquery.KindName(alternatives[len(alternatives)-1]))
		}
	}
	slices.Sort(missing)
	names := strings.Join(slices.Compact(missing), ", ")
	switch {
	case len(t.inventory.Reads()) == 0 && len(missing) == 0:
		l.refuse(t.document, strictjson.Mistake(targetPath, "reads data.inventory, but no kind that it can reach is synced in a version that is served: "+syncRemedy))
	case len(missing) == 0:
	case len(t.inventory.Reads()) == 0 || len(l.synced) == 0:
		l.refuse(t.document, strictjson.Mistake(targetPath, fmt.Sprintf("reads data.inventory for %s, which is not synced: %s", names, syncRemedy)))
	default:
		l.warn(t.document, strictjson.Mistake(targetPath, fmt.Sprintf("reads data.inventory for %s, which is not synced, and so looks empty: %s", names, syncRemedy)))
	}
}

// needsOf reads the template's annotation: a list of needs, each of which any one of its kinds meets.
func needsOf(template document) (needs [][]schema.GroupVersionKind, _ error) {
	text := strings.Trim(strings.TrimSpace(template.Text("metadata", "annotations", syncAnnotation)), `"`)
	if text == "" {
		return nil, nil
	}
	var written []match.ApplyTo
	if err := json.Unmarshal([]byte(text), &written); err != nil {
		return nil, fmt.Errorf("it is not a list of lists of groups, versions and kinds: %w", err)
	}
	for _, alternatives := range written {
		needs = append(needs, alternatives.GroupVersionKinds())
	}
	return needs, nil
}

func namedKinds(references []rego.Reference) (named []schema.GroupVersionKind) {
	for _, reference := range references {
		if kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind); kind.Version != "" && kind.Kind != "" {
			named = append(named, kind)
		}
	}
	return named
}

// servedKinds leaves out the built-in versions that are gone, which templates list for the sake of old clusters.
// Each would cost a look at discovery in every request.
func servedKinds(listed []schema.GroupVersionKind, release kinds.Release) (served []rego.Synced) {
	for i, kind := range listed {
		resource, builtIn := kinds.ByKind(kind)
		switch {
		case slices.Index(listed, kind) < i:
		case builtIn && release.WhyUnserved(kind, nil) == "":
			served = append(served, rego.Synced{Kind: kind, ClusterScoped: !resource.Namespaced, Namespaced: resource.Namespaced})
		// The group of a CustomResourceDefinition always has a dot.
		case !builtIn && strings.Contains(kind.Group, "."):
			served = append(served, rego.Synced{Kind: kind, ClusterScoped: true, Namespaced: true})
		}
	}
	return served
}

// lintScans goes by the templates that Constraints use.
func lintScans(templates map[string]*template) (problems []rules.Problem) {
	for _, t := range templates {
		if t.inventory == nil {
			continue
		}
		for _, line := range t.rego.Scans() {
			problems = append(problems, rules.Problem{Document: t.index, Err: strictjson.Mistake(line,
				"reads the inventory of every namespace in each request, which grows with the cluster and misses concurrent writes; "+
					"to keep a value unique, write a Rule with the module unique")})
		}
	}
	return problems
}
