package audit

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
)

func denial(rule, field, message string) report.Finding {
	return report.Finding{Rule: rule, Field: field, Message: message, Actions: []report.Action{report.ActionDeny}}
}

func resultFor(kind, name string, findings ...report.Finding) *report.Result {
	return &report.Result{APIVersion: "v1", Kind: kind, Namespace: "shop", Name: name, Findings: findings}
}

func TestPodsAreReportedOnceWithTheirController(t *testing.T) {
	gathered, controller := subjects{}, resultFor("ReplicationController", "web")
	for _, pod := range []string{"web-a", "web-b"} {
		gathered.add(resultFor("Pod", pod, denial("pid", "spec.hostPID", "set"), denial("images", "", `pod "`+pod+`" is foreign`)), controller)
	}
	gathered.add(resultFor("ReplicationController", "web", denial("pid", "spec.template.spec.hostPID", "set")), nil)
	gathered.add(resultFor("Pod", "alone"), nil)

	results := gathered.results()
	if len(results) != 2 || results[0].Verdict != report.Allow || results[1].Verdict != report.Deny || len(results[1].Findings) != 2 {
		t.Fatalf("got %+v", results)
	}
	if ofPods, own := results[1].Findings[0], results[1].Findings[1]; ofPods.Via == nil || ofPods.Via.Count != 2 || own.Via != nil {
		t.Errorf("want one finding that two pods share, and the controller's own; got %+v and %+v", ofPods, own)
	}
}

func TestAPodsNameInAnyPunctuationMakesNoFindingOfItsOwn(t *testing.T) {
	for _, format := range []string{"pod <%s> is foreign", "{%s}", "“%s” is foreign", "is it %s?", "see %s."} {
		gathered, controller := subjects{}, resultFor("ReplicationController", "web")
		for _, pod := range []string{"web-a", "web-b"} {
			gathered.add(resultFor("Pod", pod, denial("images", "", fmt.Sprintf(format, pod))), controller)
		}
		if findings := gathered.results()[0].Findings; len(findings) != 1 {
			t.Errorf("%s: got %+v", format, findings)
		}
	}
}

func TestABaselineLeavesWhatIsNewOrUnknown(t *testing.T) {
	known, unknown := denial("images", "", "foreign"), report.Finding{Rule: "zones", Unknown: true}
	earlier := report.Report{Results: []report.Result{*resultFor("Pod", "a", known), *resultFor("Pod", "b", known, unknown)}}
	var text bytes.Buffer
	path := filepath.Join(t.TempDir(), "known.json")
	if err := report.WriteJSON(&text, earlier); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, text.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	baseline, err := report.ReadBaseline(path, "gavel audit")
	if err != nil {
		t.Fatal(err)
	}
	now := report.Report{Results: append(earlier.Results, *resultFor("Pod", "c", known))}
	baseline.SubtractFrom(&now)
	if got := now.Results; now.InBaseline != 2 || len(got) != 2 ||
		got[0].Name != "b" || got[0].Verdict != report.Unknown || got[1].Name != "c" || got[1].Verdict != report.Deny {
		t.Errorf("got %+v", now)
	}
}
