package match

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

// Process is a part of Gatekeeper that a Config can keep out of namespaces.
type Process string

// The processes.
const (
	Webhook         Process = "webhook"
	MutationWebhook Process = "mutation-webhook"
	Audit           Process = "audit"
	Sync            Process = "sync"
)

// Exclusions is a Config's spec.match: decode it, and Check it. Nil excludes nothing.
type Exclusions []Exclusion

// Exclusion keeps processes out of namespaces.
type Exclusion struct {
	ExcludedNamespaces []Glob    `json:"excludedNamespaces"`
	Processes          []Process `json:"processes"`
}

// Check finds the mistakes in exclusions that stand at path.
func (e Exclusions) Check(path *field.Path) (errs field.ErrorList) {
	for i, exclusion := range e {
		errs = append(errs, checkGlobs(exclusion.ExcludedNamespaces, path.Index(i).Child("excludedNamespaces"))...)
		for j, process := range exclusion.Processes {
			errs = append(errs, choice.Check(path.Index(i).Child("processes").Index(j), process, Webhook, MutationWebhook, Audit, Sync, resourcerule.Wildcard)...)
		}
	}
	return errs
}

// Mismatch says that the process leaves the request's namespace alone, as Result.Skipped would, or gives "".
func (e Exclusions) Mismatch(process Process, request *rules.Request) string {
	if len(e) > 0 && e.Excludes(process, namespaceOf(cmp.Or(request.Object, request.OldObject), request)) {
		return "the Config excludes the namespace"
	}
	return ""
}

// Excludes reports whether the process leaves a namespace alone. A Namespace goes by its own name, and any other
// cluster-scoped object by "".
func (e Exclusions) Excludes(process Process, namespace string) bool {
	for _, exclusion := range e {
		if resourcerule.Has(exclusion.Processes, process) && anyMatches(exclusion.ExcludedNamespaces, namespace) {
			return true
		}
	}
	return false
}
