package cel

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// maxLookups holds for a NamespacedRule. The others hold under a cost limit, and bound the work of lint,
// which follows each path through the schema of each resource.
const (
	maxLookups   = 8
	maxPaths     = 64
	maxResources = 32
	maxWarnings  = 20
)

// checkCounts refuses settings that are too many to start compiling.
func checkCounts(spec settings, source rules.Settings) (errs field.ErrorList) {
	tooMany := func(path *field.Path, count, limit int, what string) {
		if count > limit {
			errs = append(errs, field.Forbidden(path, fmt.Sprintf("there are %d %s, and the limit is %d: split the rule", count, what, limit)))
		}
	}
	if source.Namespace != "" {
		tooMany(source.Path().Child("lookups"), len(spec.Lookups), maxLookups, "lookups")
	}
	if source.Environment.CEL.CostLimit == 0 {
		return errs
	}
	var paths, resources int
	for _, l := range spec.Lookups {
		paths += len(l.Fields)
	}
	for _, v := range spec.Validations {
		paths += len(v.ForEach)
	}
	for _, m := range spec.Mutations {
		paths += len(m.ForEach)
	}
	for _, rule := range source.Match.ResourceRules {
		resources += len(rule.Resources)
	}
	tooMany(source.Path(), paths, maxPaths, "paths in forEach and fields")
	tooMany(field.NewPath("spec", "match", "resourceRules"), resources, maxResources, "resources")
	return errs
}

// payForItems pays for finding the collections behind wildcards, which may all turn out to be empty.
func (e *evaluation) payForItems(collections []fieldpath.Path) error {
	for _, path := range collections {
		if at := slices.Index(path, fieldpath.Wildcard); at >= 0 && e.input.Meter != nil {
			if err := e.input.Meter.SpendToConvert(path[:at].Get(e.pod)); err != nil {
				return err
			}
		}
	}
	return nil
}

// payForFinding pays for the text that a finding keeps, and for working out what it depends on.
func (e *evaluation) payForFinding(v *validation, finding rules.Finding) error {
	if e.input.Meter == nil {
		return nil
	}
	text := len(finding.Message) + len(finding.Field) + len(finding.Code)
	return e.input.Meter.Spend(float64(text)*celenv.ToHold + float64(len(v.trace().Reads)))
}
