package record_test

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The sample stands for logs that users hold. Never change it: add a file for a new version.
func sample(t *testing.T) (lines [][]byte, records []*record.Record) {
	t.Helper()
	text, err := os.ReadFile("testdata/version-1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		parsed, err := record.Parse(line)
		if err != nil {
			t.Fatalf("line %d: %v", len(lines)+1, err)
		}
		lines, records = append(lines, line), append(records, parsed)
	}
	return lines, records
}

func TestVersion1KeepsItsMeaning(t *testing.T) {
	_, records := sample(t)
	denial, secret, bare := records[0], records[1], records[2]
	for name, holds := range map[string]bool{
		"id":               denial.Decision.GetId() == "7f3a91c2e04b",
		"exact time":       denial.Time.Nanosecond() == 123456789,
		"phase":            denial.Phase == gavelv1.Phase_PHASE_VALIDATE && bare.Phase == gavelv1.Phase_PHASE_UNSPECIFIED,
		"verdict":          denial.Decision.GetVerdict() == gavelv1.Verdict_VERDICT_DENY && secret.Decision.GetAllowed(),
		"actions":          slices.Equal(denial.Decision.GetFindings()[0].GetActions(), []gavelv1.Action{gavelv1.Action_ACTION_DENY}),
		"operation":        denial.Admission.GetOperation() == gavelv1.Operation_OPERATION_UPDATE,
		"target":           denial.Admission.GetTarget().GetResource() == "pods" && denial.Admission.GetTarget().GetKind().GetApiVersion() == "v1",
		"exact integer":    strings.Contains(denial.Admission.GetObject().GetJson(), "9007199254740993"),
		"found nothing":    denial.Facts[1].GetFound() != nil && len(denial.Facts[1].GetFound().GetItems()) == 0,
		"unavailable":      denial.Facts[2].GetUnavailable().GetReason() == gavelv1.Unavailable_REASON_FORBIDDEN,
		"redaction":        secret.Lost(record.PartObject) && !denial.Lost(record.PartObject),
		"patch":            strings.Contains(secret.Decision.GetJsonPatch(), "/data/b") && denial.Decision.GetJsonPatch() == "",
		"charge":           bare.Decision.GetCharges()[0].GetLedger().GetGeneration() == 3,
		"nothing invented": bare.Admission.GetOperation() == 0 && bare.Admission.GetOldObject() == nil,
	} {
		if !holds {
			t.Errorf("%s was misread", name)
		}
	}
}

func write(t *testing.T, written *record.Record) string {
	t.Helper()
	var line bytes.Buffer
	if err := written.Append(&line); err != nil {
		t.Fatal(err)
	}
	return line.String()
}

func TestRecordsAreWrittenAsTheSampleHasThem(t *testing.T) {
	lines, records := sample(t)
	for i, line := range lines {
		want, _ := jsondoc.Parse(string(line))
		text := write(t, records[i])
		if got, err := jsondoc.Parse(text); err != nil || !got.Root().Equal(want.Root()) {
			t.Errorf("got (%v)\n%swant\n%s", err, text, line)
		}
	}
}

func TestCallersCannotBreakALine(t *testing.T) {
	_, records := sample(t)
	written := records[0]
	written.Admission.Object = gavelv1.JSONObject("{\r\n  \"kind\": \"a\\nb\"\n}\n")
	written.Facts[0].GetFound().Items[0] = gavelv1.JSONObject("{}]}]}\n{\"format\":")
	written.Decision.Findings[0].Evidence = []*gavelv1.Evidence{{Value: "evidence"}}
	line := write(t, written)
	if strings.ContainsAny(strings.TrimSuffix(line, "\n"), "\r\n") || strings.Contains(line, "evidence") {
		t.Fatalf("got %q", line)
	}
	read, err := record.Parse([]byte(line))
	if err != nil || read.Facts[0].GetUnavailable() == nil || !strings.Contains(read.Admission.GetObject().GetJson(), `"a\nb"`) {
		t.Errorf("got %v from %s", err, line)
	}
}

func TestOtherLines(t *testing.T) {
	lines, _ := sample(t)
	line := string(lines[0])
	for name, c := range map[string]struct {
		line string
		want error
	}{
		"torn":            {line[:len(line)/2], record.ErrForeign},
		"server's log":    {`{"level":"info","msg":"gavel.dev/decision"}`, record.ErrForeign},
		"no admission":    {`{"format":"gavel.dev/decision","version":1,"phase":"both","decision":{"verdict":"allow"}}`, record.ErrForeign},
		"newer version":   {`{"format":"gavel.dev/decision","version":2,"time":5}`, record.ErrNewer},
		"an added member": {strings.NewReplacer(`"phase"`, `"new":1,"phase"`, `"code"`, `"new":1,"code"`).Replace(line), nil},
	} {
		if _, err := record.Parse([]byte(c.line)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
