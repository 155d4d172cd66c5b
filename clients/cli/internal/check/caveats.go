package check

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/simulator"
)

// madeUpNamespace has the rules that went by its labels, and the first manifest for which one did.
type madeUpNamespace struct {
	file  string
	line  int
	rules sets.Set[string]
}

func (c *checker) noteCaveats(outcome *simulator.Outcome) {
	document, caveats := outcome.Document, outcome.Caveats
	for _, warning := range outcome.Warnings(c.notIdempotent) {
		c.warn(warning.File, warning.Line, "%s", warning.Message)
	}
	if len(caveats.ByMadeUpNamespace) == 0 {
		return
	}
	if c.madeUp[caveats.MadeUpNamespace] == nil {
		c.madeUp[caveats.MadeUpNamespace] = &madeUpNamespace{document.File, document.Line, sets.New[string]()}
	}
	c.madeUp[caveats.MadeUpNamespace].rules.Insert(caveats.ByMadeUpNamespace...)
}

func (c *checker) warnOfMadeUpNamespaces() {
	for _, name := range slices.Sorted(maps.Keys(c.madeUp)) {
		namespace := c.madeUp[name]
		c.warn(namespace.file, namespace.line, "no file has the Namespace %q, so it was made up with only its name label, and these rules went by its labels: %s; give it with --state",
			name, strings.Join(sets.List(namespace.rules), ", "))
	}
}

func (c *checker) warnOfMissingState() {
	lacksFact := func(result report.Result) bool {
		return slices.ContainsFunc(result.Findings, func(finding report.Finding) bool { return finding.Unknown && finding.Code == "MissingFact" })
	}
	if slices.ContainsFunc(c.report.Results, lacksFact) {
		c.warn("", 0, "to settle an unknown verdict, give the objects that the rule reads with --state; an empty file stands for a cluster that has none")
	}
}
