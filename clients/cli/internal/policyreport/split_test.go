package policyreport

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func many(count int, outcome Outcome, message string) (results []Result) {
	for i := range count {
		results = append(results, NewResult("rule", "", outcome, message, corev1.ObjectReference{Name: fmt.Sprint(i)}))
	}
	return results
}

func TestACutKeepsTheGravestAndTheTrueTotals(t *testing.T) {
	const room = MaxParts * MaxResults
	results := slices.Concat(many(300, Skip, ""), many(room, Warn, ""), many(7, Fail, ""), []Result{NewResult(AuditPolicy, "", Error, "")})
	reports := WorkingGroup.Reports("shop", "gavel", results, nil)
	listed, totals := map[Outcome]int{}, map[Outcome]int{}
	for _, report := range reports {
		for _, result := range report.Results {
			listed[result.Result]++
		}
		for outcome, count := range report.Summary {
			totals[outcome] += count
		}
	}
	got := fmt.Sprint(len(reports), " ", reports[0].Metadata.Annotations[OmittedAnnotation], " ", listed, " ", totals)
	if want := "20 308 map[error:1 fail:7 warn:4992] map[error:1 fail:7 pass:0 skip:300 warn:5000]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNoTextMakesAReportTooLarge(t *testing.T) {
	long := strings.Repeat("<\x00é", 100_000)
	result := NewResult(long, long, Fail, long, corev1.ObjectReference{APIVersion: long, Kind: long, Namespace: long, Name: long})
	listed := 0
	for _, report := range WorkingGroup.Reports("shop", "gavel", slices.Repeat([]Result{result}, 50), nil) {
		listed += len(report.Results)
		if text, err := json.Marshal(report); err != nil || len(text) > 256<<10 {
			t.Errorf("%d bytes, %v", len(text), err)
		}
	}
	if listed != 50 {
		t.Errorf("%d results are listed", listed)
	}
}

func TestANewResultMovesNoOther(t *testing.T) {
	results := many(MaxResults+2, Fail, "")
	earlier := slices.Concat(Placement{-1}, make(Placement, MaxResults), Placement{1})
	reports := WorkingGroup.Reports("shop", "gavel", results, earlier)
	if second := reports[1].Results; len(second) != 2 || second[0].Resources[0].Name != "0" {
		t.Errorf("the second part has %v", second)
	}
}
