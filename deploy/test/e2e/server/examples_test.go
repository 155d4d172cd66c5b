package server_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestExamplesPassTheirTestsAndLint(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"test", examples + "/tests"}, {"lint", "-p", policies}, {"test", examples + "/recipes"}, {"lint", "-p", examples + "/recipes"}} {
		if result := harness.Run(t, args...); result.ExitCode != 0 || strings.Contains(result.Stdout+result.Stderr, "warning") {
			t.Errorf("%v: %+v", args, result)
		}
	}
}

func TestDemoShowsBothVerdictsAndItsGrpcurlLineDecides(t *testing.T) {
	t.Parallel()
	demo := exec.CommandContext(t.Context(), examples+"/demo.sh", harness.Binary(t))
	demo.Env = append(os.Environ(), "GAVEL_ADDRESS="+harness.AnyPort, "GAVEL_WEBHOOK_ADDRESS="+harness.AnyPort)
	demo.Stderr = os.Stderr
	demo.Cancel = func() error { return demo.Process.Signal(syscall.SIGTERM) }
	output, err := demo.StdoutPipe()
	if err == nil {
		err = demo.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = demo.Wait() })

	var shown string
	for lines := bufio.NewScanner(output); !strings.Contains(shown, "Ctrl-C") && lines.Scan(); {
		shown += lines.Text() + "\n"
	}
	parts := regexp.MustCompile(`(?s)\nallow .*\ndeny .*grpcurl -plaintext -d '(.*)' (\S+) gavel.v1.DecisionService/Decide`).FindStringSubmatch(shown)
	if parts == nil {
		t.Fatalf("the demo showed:\n%s", shown)
	}
	request := &gavelv1.DecideRequest{}
	if err := protojson.Unmarshal([]byte(parts[1]), request); err != nil {
		t.Fatal(err)
	}
	connection, err := gavel.Dial(parts[2], gavel.DialOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	if response, err := connection.Decide(t.Context(), request); response.GetDecision().GetVerdict() != gavelv1.Verdict_VERDICT_DENY {
		t.Errorf("got %v, %v; want a denial", response, err)
	}
}

func TestDocumentedPoliciesWork(t *testing.T) {
	t.Parallel()
	for page, command := range map[string][]string{
		"docs/workloads.md": {"lint", "--strict", "-p"}, "docs/first-rule.md": {"test"}, "docs/policies.md": {"lint", "--now", "2027-01-01", "-p"},
		"docs/gatekeeper.md": {"lint", "--strict", "-p"}, "docs/gatekeeper-mutation.md": {"lint", "--strict", "-p"},
		"docs/teams.md": {"lint", "--strict", "--now", "2027-01-01", "-p"},
	} {
		folder := filepath.Dir(harness.Policies(t, strings.Join(harness.Blocks(t, page, "yaml"), "---\n")))
		if result := harness.Run(t, append(command, folder)...); result.ExitCode != 0 {
			t.Errorf("%s: %+v", page, result)
		}
	}
}

func TestTheCIGuidesCommandsPassAndFail(t *testing.T) {
	t.Parallel()
	var scripts []string
	for _, block := range harness.Blocks(t, "docs/ci.md", "yaml") {
		var file struct {
			Jobs  map[string]struct{ Steps []struct{ Name, Run string } }
			Repos []struct{ Hooks []struct{ Entry string } }
		}
		harness.Must(t, yaml.Unmarshal([]byte(block), &file))
		var script string
		for _, step := range file.Jobs["check"].Steps {
			if strings.HasPrefix(step.Name, "Check") {
				script += step.Run
			}
		}
		for _, repo := range file.Repos {
			script += repo.Hooks[0].Entry
		}
		scripts = append(scripts, script)
	}
	examples, err := filepath.Abs("../../../examples")
	harness.Must(t, err)
	repository := t.TempDir()
	harness.Must(t, os.CopyFS(repository, os.DirFS(examples)))
	harness.Must(t, os.Rename(filepath.Join(repository, "state/cluster.yaml"), filepath.Join(repository, "cluster.yaml")))
	for _, want := range []int{1, 0} {
		for _, script := range scripts {
			command := exec.CommandContext(t.Context(), "bash", "-ec", strings.Replace(script, "test policies", `test "$0/tests"`, 1), examples)
			command.Dir, command.Env = repository, append(os.Environ(), "PATH="+filepath.Dir(harness.Binary(t))+":"+os.Getenv("PATH"))
			if output, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != want {
				t.Errorf("%s\ngave %v, want %d: %s", script, command.ProcessState, want, output)
			}
		}
		harness.Must(t, os.RemoveAll(filepath.Join(repository, "manifests/denied.yaml")))
	}
}

func TestReadmeCommandsSucceed(t *testing.T) {
	t.Parallel()
	binary, ran := harness.Binary(t), 0
	for line := range strings.Lines(strings.Join(harness.Blocks(t, "README.md", "sh"), "")) {
		// make test-node runs the commands that need a cluster.
		if args, isGavel := strings.CutPrefix(line, "bin/gavel "); isGavel && !strings.HasPrefix(args, "status") {
			command := exec.CommandContext(t.Context(), binary, strings.Fields(args)...)
			command.Dir = "../../../.."
			if output, err := command.CombinedOutput(); err != nil {
				t.Errorf("%s%v: %s", line, err, output)
			}
			ran++
		}
	}
	if ran == 0 {
		t.Error("found no command")
	}
}
