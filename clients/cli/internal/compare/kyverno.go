package compare

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gavel-policy/gavel/clients/cli/internal/audit"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Kyverno writes its reports in one of these groups, by how it is set up.
var reportGroups = []string{"wgpolicyk8s.io", "openreports.io"}

// kyverno reads PolicyReports.
type kyverno struct{}

type policyReport struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	// Scope is the object of all the results that name none.
	Scope   *Violation     `json:"scope"`
	Source  string         `json:"source"`
	Results []reportResult `json:"results"`
}

type reportResult struct {
	Source    string      `json:"source"`
	Policy    string      `json:"policy"`
	Rule      string      `json:"rule"`
	Result    string      `json:"result"`
	Message   string      `json:"message"`
	Resources []Violation `json:"resources"`
	Timestamp struct {
		Seconds int64 `json:"seconds"`
	} `json:"timestamp"`
}

// isOfValidatingPolicy passes over the results of Gavel, of other tools, and of Kyverno's other kinds. Those of
// a Namespaced policy have the same source as those of the older kinds, but name none of a user's rules.
func (r *reportResult) isOfValidatingPolicy() bool {
	return r.Source == "KyvernoValidatingPolicy" ||
		r.Source == "kyverno" && strings.Contains(r.Policy, "/") && slices.Contains([]string{"", "evaluation", "exception"}, r.Rule)
}

// latestResults has one result for each policy and object.
type latestResults map[string]map[Violation]reportResult

func (kyverno) Name() string { return "Kyverno" }

func (kyverno) Read(ctx context.Context, cluster *audit.Options) (records []Recorded, _ error) {
	latest := latestResults{}
	for _, group := range reportGroups {
		objects, err := cluster.ReadGroup(ctx, group)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			var report policyReport
			if err := json.Unmarshal(object.JSON, &report); err != nil {
				return nil, unreadable(object, "the report "+plaintext.Line(report.Metadata.Name), err)
			}
			latest.add(&report)
		}
	}
	if len(latest) == 0 {
		return nil, errors.New("nothing to compare with: no PolicyReport has a result of one of Kyverno's ValidatingPolicies")
	}
	for rule, results := range latest {
		records = append(records, recordOf(rule, results))
	}
	return records, nil
}

func (l latestResults) add(report *policyReport) {
	for _, result := range report.Results {
		if result.Source = cmp.Or(result.Source, report.Source); !result.isOfValidatingPolicy() {
			continue
		}
		if len(result.Resources) == 0 && report.Scope != nil {
			result.Resources = []Violation{*report.Scope}
		}
		for _, object := range result.Resources {
			rule := result.Policy
			if l[rule] == nil {
				l[rule] = map[Violation]reportResult{}
			}
			if l[rule][object].Timestamp.Seconds <= result.Timestamp.Seconds {
				l[rule][object] = result
			}
		}
	}
}

// recordOf counts an error as a violation: it denies, and so must not look like agreement with a pass.
func recordOf(rule string, results map[Violation]reportResult) Recorded {
	recorded := Recorded{Rule: rule, Time: time.Unix(0, 0).UTC(), judged: map[objectKey]bool{}}
	for object, result := range results {
		recorded.judged[objectKey{object.Kind, object.Namespace, object.Name}] = true
		if at := time.Unix(result.Timestamp.Seconds, 0).UTC(); at.After(recorded.Time) {
			recorded.Time = at
		}
		if object.Message = result.Message; slices.Contains([]string{"fail", "warn", "error"}, result.Result) {
			recorded.Violations = append(recorded.Violations, object)
		}
	}
	return recorded
}

func (kyverno) Owns(interest *gavelv1.Interest) bool { return interest.GetLanguage() == "kyverno" }

// denialPrefix is what a denial has before the message of a report.
var denialPrefix = regexp.MustCompile(`^Policy \S+ (failed|error): $`)

func (kyverno) IsShortened(recorded, whole string) bool {
	prefix, endsSo := strings.CutSuffix(whole, recorded)
	return endsSo && denialPrefix.MatchString(prefix)
}
