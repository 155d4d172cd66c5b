package command

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/podsecurity"
)

// slowOutput keeps a record in the log's queue until the command has returned, unless that waits for it.
type slowOutput struct{ text strings.Builder }

func (s *slowOutput) Write(line []byte) (int, error) {
	time.Sleep(50 * time.Millisecond)
	return s.text.Write(line)
}

func TestTheDecisionLogIsWrittenOutAfterAFailure(t *testing.T) {
	failure, output := errors.New("the listener broke"), &slowOutput{}
	command := &cobra.Command{SilenceErrors: true, SilenceUsage: true}
	serving := addServerFlags(command, []rules.Module{podsecurity.New()})
	command.RunE = serving.closeAfter(func(*cobra.Command, []string) error {
		decisions, err := serving.newServer(&process{logger: zap.NewNop(), registry: prometheus.NewRegistry()})
		if err != nil {
			return err
		}
		object := gavelv1.JSONObject(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"shop","name":"last-words"}}`)
		_, err = gavel.NewClient(decisions, facts.NewFiles()).Decide(t.Context(), &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: object}})
		return errors.Join(err, failure)
	})
	policies := filepath.Join(t.TempDir(), "rule.yaml")
	if err := os.WriteFile(policies, []byte("{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: pods}, spec: {module: pod-security, settings: {level: baseline}}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	command.SetOut(output)
	command.SetArgs([]string{"-p", policies, "--decision-log", "-"})
	if err := command.Execute(); !errors.Is(err, failure) || !strings.Contains(output.text.String(), "last-words") {
		t.Errorf("got %v, and the log %q", err, output.text.String())
	}
}
