// Package servertest runs a module's cases through Gavel's real engine, with no cluster and no network.
//
// Run takes a table of cases for one module. New and Decide serve tests that need whole policy sets,
// such as those of a rules.Language, or that look at charges, claims or steps.
package servertest

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
)

// Options returns what loads the policies, which are YAML documents, from a file named policies.yaml.
// Give it to server.New or server.Lint to test how mistakes are reported.
func Options(t testing.TB, policies string, modules ...rules.Module) server.Options {
	t.Helper()
	file := filepath.Join(t.TempDir(), "policies.yaml")
	if err := os.WriteFile(file, []byte(policies), 0o600); err != nil {
		t.Fatal(err)
	}
	return server.Options{Policies: []string{file}, Modules: modules}
}

// New loads the policies, or ends the test.
func New(t testing.TB, policies string, modules ...rules.Module) *server.Server {
	t.Helper()
	loaded, err := server.New(Options(t, policies, modules...))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

// Request is one write. Its objects are YAML or JSON, and are judged as written, without an API server's defaults.
type Request struct {
	// Object alone makes a CREATE, OldObject alone a DELETE, and both an UPDATE.
	Object, OldObject string
	// Operation and Target follow from the objects when they are unset. A subresource needs a Target.
	Operation gavelv1.Operation
	Target    *gavelv1.Target
	// State is the whole cluster, as YAML documents. A Namespace that it lacks is made up.
	State string
	User  *gavelv1.User
	// Now, when zero, is the real time.
	Now time.Time
	// Phase, when unset, is mutation and then validation.
	Phase gavelv1.Phase
}

// Result is what came of a Request.
type Result struct {
	Decision *gavelv1.Decision
	// Object is the request's object as JSON, after any mutation.
	Object string
}

// Decide judges the request, answering the rules' queries from its State. It ends the test if nothing could be judged.
func Decide(t testing.TB, decider gavel.Decider, request Request) Result {
	t.Helper()
	object := toJSON(t, request.Object)
	decided, err := gavel.NewClient(decider, readState(t, request.State)).Decide(t.Context(), &gavelv1.DecideRequest{
		Admission: &gavelv1.Admission{
			Operation: request.Operation, Target: request.Target, User: request.User,
			Object: gavelv1.JSONObject(object), OldObject: gavelv1.JSONObject(toJSON(t, request.OldObject)),
		},
		Phase: request.Phase,
		Now:   timestamppb.New(cmp.Or(request.Now, time.Now())),
	})
	if err != nil {
		t.Fatal(err)
	}
	return Result{Decision: decided.Decision, Object: patched(t, object, decided.Decision.GetJsonPatch())}
}

func toJSON(t testing.TB, text string) string {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatalf("reading an object: %v", err)
	}
	return string(converted)
}

func readState(t testing.TB, text string) *facts.Files {
	t.Helper()
	state := facts.NewFiles()
	for document, err := range manifest.Read("State", strings.NewReader(text)) {
		if err == nil {
			err = state.Add(document.JSON)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return state
}

func patched(t testing.TB, object, patch string) string {
	t.Helper()
	if patch == "" {
		return object
	}
	operations, err := jsonpatch.DecodePatch([]byte(patch))
	if err != nil {
		t.Fatal(err)
	}
	result, err := operations.Apply([]byte(object))
	if err != nil {
		t.Fatal(err)
	}
	return string(result)
}
