package gatekeeper

import (
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/expansion"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/mutation"
)

// loadExpansions compiles the ExpansionTemplates. They are no policies: Constraints judge their children.
func (l *loader) loadExpansions(mutators *mutation.Set) *expansion.Set {
	var sources []document
	var templates []*expansion.Template
	for _, source := range l.byGroup[expansionGroup] {
		if template, errs := expansion.Compile(source.Object); !l.refuse(source, errs...) {
			l.warn(source, template.Warnings...)
			sources, templates = append(sources, source), append(templates, template)
		}
	}
	expansions := expansion.NewSet(templates, mutators)
	for i, template := range templates {
		if cycle := expansions.Cycle(template); cycle != nil {
			l.refuse(sources[i], cycle)
		}
	}
	return expansions
}
