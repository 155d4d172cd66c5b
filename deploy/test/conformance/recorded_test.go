package conformance

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
)

// recordedCase is a request and what the API server made of it.
type recordedCase struct {
	Name    string
	Request json.RawMessage
	answer
	// Alternatives are other answers that the same request got.
	Alternatives []answer
	// Mutated is absent for a validating policy, and null where there is no object.
	Mutated          json.RawMessage
	AuditAnnotations map[string]string
	// Needs tags a case that takes more than the request, the policy and the state.
	Needs []string
}

type answer struct {
	Allowed  bool
	Message  string
	Code     int
	Reason   string
	Warnings []string
}

func readLines[T any](t *testing.T, path string) (records []T) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		var record T
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		records = append(records, record)
	}
	return records
}
