package conformance

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/server"
)

var (
	refusedField = regexp.MustCompile(`is invalid: \[?(spec[\w.\[\]]*):`)
	celComplaint = regexp.MustCompile(`<input>:\d+:\d+: .*|must evaluate to .*`)
)

func TestWhatTheAPIServerRefusedDoesNotLoad(t *testing.T) {
	type rejected struct {
		Name, Message string
		Policy        json.RawMessage
	}
	for _, c := range readLines[rejected](t, "testdata/edges/rejected.jsonl") {
		t.Run(c.Name, func(t *testing.T) {
			_, err := server.New(server.Options{Policies: []string{writeFile(t, "policy.json", string(c.Policy))}})
			if err == nil {
				t.Fatalf("loaded, but the API server said: %s", c.Message)
			}
			// Gavel also names the rule whose operations are at fault.
			field := strings.TrimSuffix(refusedField.FindStringSubmatch(c.Message)[1], ".operations")
			for _, want := range []string{field, celComplaint.FindString(c.Message)} {
				if !strings.Contains(err.Error(), want) {
					t.Errorf("got %v\nwant it to have %s", err, want)
				}
			}
		})
	}
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
