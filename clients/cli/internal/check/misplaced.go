package check

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/simulator"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

// warnOfPolicies catches "-p policies/*.yaml app.yaml", where the shell leaves all but the first policy file among the manifests.
func (c *checker) warnOfPolicies(documents []*manifest.Document) {
	loaded := map[string]bool{}
	for _, interest := range c.policies.GetInterests() {
		loaded[interest.GetRule()] = true
	}
	for _, document := range documents {
		isRule := document.APIVersion == policyapi.APIVersion && strings.HasSuffix(document.Kind, policyapi.Rule)
		isPolicy := strings.HasPrefix(document.APIVersion, "admissionregistration.k8s.io/") && strings.HasSuffix(document.Kind, "AdmissionPolicy")
		if (isRule || isPolicy) && !loaded[document.Name] && !loaded[policyapi.QualifiedName(document.Namespace, document.Name)] {
			c.warn(document.File, document.Line, "%s %q is judged as a manifest, and not enforced; to enforce it, give its file or folder a -p of its own", document.Kind, document.Name)
		}
	}
}

func isQuota(document *manifest.Document) bool {
	return schema.FromAPIVersionAndKind(document.APIVersion, document.Kind) == quotaapi.Kind
}

// warnOfLateQuotas is for a new quota that does not come before the workloads that it ships with. It starts at zero.
func (c *checker) warnOfLateQuotas(documents []*manifest.Document, state *simulator.State) {
	firstCharged := max(0, slices.IndexFunc(documents, func(document *manifest.Document) bool {
		return !isQuota(document) && document.Kind != "Namespace" && document.Kind != "CustomResourceDefinition"
	}))
	for _, document := range documents[firstCharged:] {
		if isQuota(document) && !state.Has(quotaapi.Kind, "", document.Name) {
			c.warn(document.File, document.Line, "%s %q is judged as a manifest, and counts only those after it; to count them all, give it with --state too", document.Kind, document.Name)
		}
	}
}

// warnOfIdleQuotas takes any documents. A file that is given twice gets its warnings once.
func (c *checker) warnOfIdleQuotas(documents []*manifest.Document) {
	seen := map[manifest.Problem]bool{}
	for _, document := range documents {
		for _, problem := range quotaapi.Warnings(document, c.policies) {
			if !seen[problem] {
				seen[problem] = true
				c.warn(problem.File, problem.Line, "%s", problem.Message)
			}
		}
	}
}
