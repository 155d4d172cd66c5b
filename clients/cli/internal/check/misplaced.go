package check

import (
	"fmt"
	"strings"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// warnOfPolicies catches "-p policies/*.yaml app.yaml", where the shell leaves all but the first policy file among the manifests.
func (c *checker) warnOfPolicies(documents []*manifest.Document) {
	loaded := map[string]bool{}
	for _, interest := range c.judge.Description().GetInterests() {
		loaded[interest.GetRule()] = true
	}
	for _, document := range documents {
		isRule := document.APIVersion == "gavel.dev/v1" && document.Kind == "Rule"
		isPolicy := strings.HasPrefix(document.APIVersion, "admissionregistration.k8s.io/") && strings.HasSuffix(document.Kind, "AdmissionPolicy")
		if (isRule || isPolicy) && !loaded[document.Name] {
			c.warnUnenforced(document, "give its file or folder a -p of its own")
		}
	}
}

// warnOfQuotas is for a quota that ships with the workloads it limits. Only the state's quotas count.
func (c *checker) warnOfQuotas(documents []*manifest.Document, state *facts.Files) {
	for _, document := range documents {
		kind := &gavelv1.Kind{ApiVersion: document.APIVersion, Kind: document.Kind}
		if !quotaapi.IsKind(kind) {
			continue
		}
		byName := &gavelv1.ObjectQuery{Kind: kind, Filter: &gavelv1.ObjectQuery_Name{Name: document.Name}}
		if len(state.Peek(&gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: byName}}).GetFound().GetItems()) == 0 {
			c.warnUnenforced(document, "give it with --state too")
		}
	}
}

func (c *checker) warnUnenforced(document *manifest.Document, advice string) {
	c.report.Warnings = append(c.report.Warnings, report.Notice{
		File: document.File, Line: document.Line,
		Message: fmt.Sprintf("%s %q is judged as a manifest, and not enforced; to enforce it, %s", document.Kind, document.Name, advice),
	})
}
