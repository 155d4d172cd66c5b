package report

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

var auditTime = time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)

func outline(name, rule string, left time.Duration) *gavelv1.ExceptionOutline {
	made := &gavelv1.ExceptionOutline{Name: name, Rules: []string{rule}, Owner: "team-" + name}
	if left != 0 {
		made.Expires = timestamppb.New(auditTime.Add(left))
	}
	return made
}

// fleet is an audit with names as long as real ones. Namespaces, teams' rules and exceptions grow with the
// findings, and two messages in three occur only once.
func fleet(findings int) *Report {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	policies := &gavelv1.DescribeResponse{
		Interests:  []*gavelv1.Interest{{Rule: "no-host-network"}},
		Exceptions: []*gavelv1.ExceptionOutline{outline("forgotten", "no-host-network", 0)},
	}
	rules := []string{"K8sAllowedRepos/images-come-from-approved-registries"}
	for _, need := range []string{"readiness-probes", "liveness-probes", "memory-limits", "cpu-requests", "signed-images", "read-only-root-filesystems"} {
		rules = append(rules, "containers-must-have-"+need, "organisation-wide-standard-for-"+need, "organisation-wide-standard-for-sidecars-"+need)
	}
	var namespaces []string
	for i := range findings / 60 {
		namespace := fmt.Sprintf("%s-%s-europe-west%d", pick("payments", "search", "identity", "logistics"), pick("production", "staging"), i)
		namespaces = append(namespaces, namespace)
		policies.Exceptions = append(policies.Exceptions, outline(namespace+"/migration", rules[i%len(rules)], time.Duration(5+i*4)*24*time.Hour))
	}
	report := &Report{
		Cluster: "https://production.example.com:6443", Revision: "3fa1c09b", Time: auditTime,
		Errors: []Notice{{Message: "cannot list cronjobs.batch: forbidden"}},
	}
	for made := 0; made < findings; {
		team := random.IntN(1 + random.IntN(len(namespaces)))
		result := Result{
			Kind: pick("Deployment", "Deployment", "StatefulSet"), Namespace: namespaces[team],
			Name: fmt.Sprintf("%s-%s-%05x", pick("ledger", "invoice", "session", "catalog"), pick("api", "worker", "scheduler"), random.IntN(1<<20)),
		}
		for range min(random.IntN(6), findings-made) {
			at := random.IntN(len(rules) + 1)
			finding := Finding{
				Rule: result.Namespace + "/team-conventions", Code: "Forbidden", Actions: []Action{[]Action{ActionDeny, ActionWarn, ActionAudit}[at%3]},
				Field: fmt.Sprintf("spec.template.spec.containers[%d].%s", random.IntN(3), pick("image", "resources.limits.memory", "readinessProbe")),
				Message: pick(
					"is required in every production namespace",
					fmt.Sprintf(`"docker.io/vendor/%s@sha256:%016x%016x%016x%016x" is not from registry.example.com/`,
						result.Name, random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()),
					fmt.Sprintf("container %s asks for %dMi, which is more than the %dMi that its team may have", result.Name, random.IntN(9000), random.IntN(900))),
			}
			if at < len(rules) {
				finding.Rule, finding.HelpURL = rules[at], "https://wiki.example.com/"+rules[at]
			}
			switch chance := random.IntN(100); {
			case at == team%len(rules):
				finding.Actions, finding.Excuse, finding.Exception = nil, "exception", result.Namespace+"/migration"
			case chance < 4:
				finding.Failed, finding.Unknown, finding.Code, finding.Message = true, true, "MissingFact", "an audit does not know who wrote an object"
			case chance < 40:
				finding.Via = &Dependents{"Pod", fmt.Sprintf("%s-%010x", result.Name, random.Int64N(1<<40)), 1 + random.IntN(9)}
			}
			result.Findings = append(result.Findings, finding)
			made++
		}
		result.Verdict = VerdictFrom(result.Findings)
		report.Results = append(report.Results, result)
	}
	slices.SortFunc(report.Results, func(a, b Result) int { return cmp.Compare(a.Namespace+" "+a.Title(), b.Namespace+" "+b.Title()) })
	report.Summarize(policies, nil, Scope{})
	return report
}
