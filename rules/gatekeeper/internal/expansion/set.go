package expansion

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/match"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/mutation"
)

// Set is the ExpansionTemplates of one policy set, with the mutators that their children get.
type Set struct {
	// templates are in the order of their names.
	templates []*Template
	// ancestors has the templates whose children a template expands, directly or through others.
	ancestors map[*Template][]*Template
	mutators  *mutation.Set
}

// NewSet takes the templates as they are: refuse each that has a Cycle.
func NewSet(templates []*Template, mutators *mutation.Set) *Set {
	s := &Set{ancestors: map[*Template][]*Template{}, mutators: mutators}
	s.templates = slices.SortedFunc(slices.Values(templates), func(a, b *Template) int { return strings.Compare(a.Name, b.Name) })
	for _, t := range s.templates {
		s.addAncestors(t, t)
	}
	return s
}

func (s *Set) addAncestors(of, through *Template) {
	for _, t := range s.templates {
		if through.expands(t.generated) && !slices.Contains(s.ancestors[of], t) {
			s.ancestors[of] = append(s.ancestors[of], t)
			s.addAncestors(of, t)
		}
	}
}

// Cycle says that a template would expand its own children or theirs, or is nil.
func (s *Set) Cycle(t *Template) *field.Error {
	var names []string
	for _, ancestor := range s.ancestors[t] {
		if slices.Contains(s.ancestors[ancestor], t) {
			names = append(names, ancestor.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return strictjson.Mistake(generatedKindPath, fmt.Sprintf("%s would be expanded without end, by %s", t.generated.Kind, strings.Join(names, ", ")))
}

// Parents are the kinds whose children may have one Action.
type Parents struct {
	// Action is as in a Child.
	Action string
	Kinds  []match.Kinds
}

// Parents lists, by action, the kinds that have children or later descendants which the matcher may match.
func (s *Set) Parents(matcher *match.Matcher) (parents []Parents) {
	if !matcher.HasSource(match.Generated) {
		return nil
	}
	byAction := map[string][]match.Kinds{}
	for _, t := range s.templates {
		if !matcher.HasKind(t.generated.GroupKind()) {
			continue
		}
		byAction[t.action] = append(byAction[t.action], t.applyTo.Kinds()...)
		for _, ancestor := range s.ancestors[t] {
			byAction[t.action] = append(byAction[t.action], ancestor.applyTo.Kinds()...)
		}
	}
	for _, action := range slices.Sorted(maps.Keys(byAction)) {
		parents = append(parents, Parents{action, byAction[action]})
	}
	return parents
}

// Reads declares what Children may ask for.
func (s *Set) Reads() []rules.Read {
	if len(s.templates) == 0 || !s.mutators.ReadsNamespace() {
		return nil
	}
	return []rules.Read{rules.NamespaceRead()}
}

// Prefetch lists what Children usually asks for.
func (s *Set) Prefetch() []rules.Query {
	if len(s.Reads()) == 0 {
		return nil
	}
	return []rules.Query{rules.NamespaceQuery(rules.RequestNamespace)}
}
