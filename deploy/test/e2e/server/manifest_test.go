package server_test

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/http2"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	state   = examples + "/state"
	recipes = examples + "/recipes"
	// gadgets has a rule that passes only an object with its CRD's default.
	gadgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.example.com}, spec: {group: example.com, scope: Namespaced,
  names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer, default: 3}}}}}]}}
---
{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: gadgets}, spec: {module: cel, settings: {validations: [{expression: object.size == 3}]},
  match: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE]}]}}}`
)

type judged struct {
	Verdict  string
	Findings []struct{ Rule, Field, Message string }
	Object   map[string]any
}

func dial(t *testing.T, address string) *gavel.Conn {
	connection, err := gavel.Dial(address, gavel.DialOptions{})
	harness.Must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return connection
}

func judgedOf(t *testing.T, written []byte, decision *gavelv1.Decision) (got judged) {
	got.Verdict = strings.ToLower(strings.TrimPrefix(decision.GetVerdict().String(), "VERDICT_"))
	got.Findings = []struct{ Rule, Field, Message string }{}
	for _, finding := range decision.GetFindings() {
		got.Findings = append(got.Findings, struct{ Rule, Field, Message string }{finding.GetRule(), finding.GetField(), finding.GetMessage()})
	}
	if decision.GetJsonPatch() != "" {
		patch, err := jsonpatch.DecodePatch([]byte(decision.GetJsonPatch()))
		harness.Must(t, err)
		patched, err := patch.Apply(written)
		harness.Must(t, err, json.Unmarshal(patched, &got.Object))
	}
	return got
}

func TestAManifestIsJudgedAsByCheck(t *testing.T) {
	t.Parallel()
	loading := []string{"-p", policies, "-p", recipes, "-p", harness.Policies(t, gadgets)}
	paths := []string{examples + "/manifests", harness.Policies(t, "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}}")}
	check := func(args ...string) []judged {
		var report struct{ Results []judged }
		result := harness.Run(t, append(append([]string{"check", "-o", "json"}, args...), paths...)...)
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || len(report.Results) < 3 {
			t.Fatalf("%v: %+v", err, result)
		}
		for _, each := range report.Results {
			delete(each.Object, "status") // A manifest's stays as it was written.
		}
		return report.Results
	}
	want := check(append(loading, "--state", state)...)

	dev := harness.Dev(t, append(loading, "--state", state, "--decide-listen", harness.AnyPort)...)
	files, err := facts.Load(state)
	harness.Must(t, err)
	server, adapter := dial(t, dev.Address("grpc")), dial(t, dev.Address("decide"))
	got, release := map[string][]judged{}, &gavelv1.DecideReleaseRequest{}
	for document, err := range manifest.ReadPaths(paths, nil) {
		harness.Must(t, err)
		release.Manifests = append(release.Manifests, gavelv1.JSONObject(string(document.JSON)))
		request := &gavelv1.DecideRequest{Manifest: true, Admission: &gavelv1.Admission{Object: gavelv1.JSONObject(string(document.JSON))}}
		result, err := gavel.NewClient(server, files).Decide(t.Context(), request)
		harness.Must(t, err)
		response, err := adapter.Decide(t.Context(), request)
		harness.Must(t, err)
		got["the server"], got["the adapter"] = append(got["the server"], judgedOf(t, document.JSON, result.Decision)), append(got["the adapter"], judgedOf(t, document.JSON, response.GetDecision()))
	}
	for range 16 {
		response, err := server.DecideRelease(t.Context(), release)
		harness.Must(t, err)
		for _, query := range response.GetNeeds().GetQueries() {
			release.Facts = append(release.Facts, files.Peek(query))
		}
		for i, result := range response.GetResults() {
			got["a release"] = append(got["a release"], judgedOf(t, []byte(release.GetManifests()[i].GetJson()), result.GetDecision()))
		}
		if response.GetNeeds() == nil {
			break
		}
	}
	got["check --server"] = check("--server", dev.Address("decide"))
	for _, by := range []string{"the server", "the adapter", "a release", "check --server"} {
		if diff := cmp.Diff(want, got[by]); diff != "" {
			t.Errorf("%s (-check +got):\n%s", by, diff)
		}
	}
}

func TestAWrongRequestNamesItsField(t *testing.T) {
	t.Parallel()
	dev := harness.Dev(t, "-p", policies, "--state", state, "--decide-listen", harness.AnyPort)
	const pod = `{"inline": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "shop"}}}`
	for text, want := range map[string]string{
		`{}`:                 "admission.object",
		`{"manifest": true}`: "admission.object",
		`{"phase": 9, "admission": {"object": POD}}`:                                                                               "phase",
		`{"admission": {"object": {"json": "{"}}}`:                                                                                 "admission.object",
		`{"admission": {"object": POD, "oldObject": {"json": "{"}}}`:                                                               "admission.old_object",
		`{"admission": {"object": POD, "target": {"version": "v1", "resource": "nodes"}}}`:                                         "admission.target",
		`{"manifest": true, "phase": "PHASE_MUTATE", "admission": {"object": POD}}`:                                                "phase",
		`{"manifest": true, "admission": {"object": POD, "namespace": "lab"}}`:                                                     "admission.namespace",
		`{"manifest": true, "admission": {"object": POD, "operation": "OPERATION_UPDATE"}}`:                                        "admission.operation",
		`{"manifest": true, "admission": {"object": POD, "target": {"subresource": "status"}}}`:                                    "admission.target.subresource",
		`{"manifest": true, "admission": {"object": {"json": "kind: Pod"}}}`:                                                       "admission.object",
		`{"manifest": true, "admission": {"object": {"inline": {"kind": "Pod"}}}}`:                                                 "admission.object.apiVersion",
		`{"manifest": true, "admission": {"object": {"inline": {"kind": "List", "items": []}}}}`:                                   "admission.object.items",
		`{"manifest": true, "admission": {"object": {"inline": {"apiVersion": "v1", "kind": "Pod", "spec": {"hostPID": "yes"}}}}}`: "admission.object.spec.hostPID",
		fmt.Sprintf(`{"manifest": true, "admission": {"object": {"inline": {"a": %q}}}}`, strings.Repeat("a", 3<<20)):              "admission.object",
	} {
		request := &gavelv1.DecideRequest{}
		harness.Must(t, protojson.Unmarshal([]byte(strings.ReplaceAll(text, "POD", pod)), request))
		for _, listener := range []string{"grpc", "decide"} {
			request.LastRound = true
			_, err := dial(t, dev.Address(listener)).Decide(t.Context(), request)
			var got string
			for _, detail := range status.Convert(err).Details() {
				got += detail.(*errdetails.BadRequest).GetFieldViolations()[0].GetField()
			}
			if status.Code(err) != codes.InvalidArgument || got != want {
				t.Errorf("%s, %.200s: got field %q in %v, want %s", listener, text, got, err, want)
			}
		}
	}
}

// By default a gRPC server hangs up on the third.
func TestPingsOnAnIdleConnectionAreAccepted(t *testing.T) {
	t.Parallel()
	connection, err := net.Dial("tcp", harness.Dev(t, "-p", policies, "--decide-listen", harness.AnyPort).Address("decide"))
	harness.Must(t, err)
	defer connection.Close()
	_, err = connection.Write([]byte(http2.ClientPreface))
	frames := http2.NewFramer(connection, connection)
	harness.Must(t, err, frames.WriteSettings(), connection.SetDeadline(time.Now().Add(harness.Timeout)))
	for range 5 {
		time.Sleep(time.Second)
		harness.Must(t, frames.WritePing(false, [8]byte{}))
		for answered := false; !answered; {
			frame, err := frames.ReadFrame()
			if err != nil || frame.Header().Type == http2.FrameGoAway {
				t.Fatalf("got %v, %v", frame, err)
			}
			answered = frame.Header().Type == http2.FramePing
		}
	}
}

func TestCallersBeyondLoopbackNeedACluster(t *testing.T) {
	t.Parallel()
	result := harness.Run(t, "dev", "-p", policies, "--listen", harness.AnyPort, "--webhook-listen", harness.AnyPort, "--decide-listen", ":0")
	if result.ExitCode != 2 || !strings.Contains(result.Stderr, "needs a cluster") {
		t.Errorf("got %+v", result)
	}
}
