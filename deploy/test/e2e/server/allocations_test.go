package server_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

// The bounds are about a quarter above the counts. Decoding the whole Pod, or falling back to the
// reference evaluator, goes far past them.
func TestADecisionAllocatesLittle(t *testing.T) {
	if harness.RaceEnabled() {
		t.Skip("skipped: under the race detector, pools drop objects at random")
	}
	const workload = "../../bench/testdata/"
	decider, err := server.New(server.Options{Policies: []string{workload + "examples.yaml"}})
	harness.Must(t, err)
	for _, c := range []struct {
		file    string
		verdict gavelv1.Verdict
		most    float64
	}{
		{"pod-review.json", gavelv1.Verdict_VERDICT_ALLOW, 25},
		{"bad-review.json", gavelv1.Verdict_VERDICT_DENY, 45},
	} {
		text, err := os.ReadFile(workload + c.file)
		harness.Must(t, err)
		parsed, err := review.Parse(bytes.ReplaceAll(text, []byte("gcr.io/"), []byte("registry.example.com/")))
		harness.Must(t, err)
		request := &gavelv1.DecideRequest{Admission: parsed.Admission, Phase: gavelv1.Phase_PHASE_VALIDATE}
		allocations := testing.AllocsPerRun(100, func() {
			if response, err := decider.Decide(t.Context(), request); response.GetDecision().GetVerdict() != c.verdict {
				t.Fatalf("%s: got %v, %v", c.file, response, err)
			}
		})
		if allocations > c.most {
			t.Errorf("%s: %v allocations, want at most %v", c.file, allocations, c.most)
		}
	}
}
