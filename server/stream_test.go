package server_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// stream sends all the requests at once, and returns the verdicts and how the stream ended.
func stream(t *testing.T, connection *grpc.ClientConn, requests []*gavelv1.DecideRequest, options ...grpc.CallOption) (verdicts []gavelv1.Verdict, _ error) {
	t.Helper()
	call, err := gavelv1.NewDecisionServiceClient(connection).DecideStream(t.Context(), options...)
	if err != nil {
		t.Fatal(err)
	}
	for _, request := range requests {
		_ = call.Send(request) // Recv says why it failed.
	}
	_ = call.CloseSend()
	for {
		response, err := call.Recv()
		if err != nil {
			return verdicts, err
		}
		verdicts = append(verdicts, response.GetDecision().GetVerdict())
	}
}

func TestAStreamAnswersInOrderAndCountsAsCalls(t *testing.T) {
	registry := prometheus.NewRegistry()
	options := optionsFor(t, rule("r", "settings: {refuse: x}, match: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}"))
	options.Metrics, options.MaxInFlightRequests, options.MaxInFlightBytes = registry, 1, 1<<20
	_, connection := serve(t, options)
	secret := create(gavelv1.JSONObject(`{"apiVersion":"v1","kind":"Secret"}`))
	verdicts, err := stream(t, connection, []*gavelv1.DecideRequest{configMapOfSize(2 << 20), secret, configMapOfSize(2 << 20)})
	if deny, allow := gavelv1.Verdict_VERDICT_DENY, gavelv1.Verdict_VERDICT_ALLOW; !errors.Is(err, io.EOF) || len(verdicts) != 3 || [3]gavelv1.Verdict(verdicts) != [3]gavelv1.Verdict{deny, allow, deny} {
		t.Errorf("got %v, %v", verdicts, err)
	}
	const calls = `# HELP grpc_server_handled_total Total number of RPCs completed on the server, regardless of success or failure.
# TYPE grpc_server_handled_total counter
grpc_server_handled_total{grpc_code="OK",grpc_method="Decide",grpc_service="gavel.v1.DecisionService",grpc_type="unary"} 3
`
	if err := testutil.GatherAndCompare(registry, strings.NewReader(calls), "grpc_server_handled_total"); err != nil {
		t.Error(err)
	}
}

func TestWhatEndsAStream(t *testing.T) {
	_, connection := serve(t, optionsFor(t, rule("r", "")))
	good := configMapOfSize(1)
	for name, c := range map[string]struct {
		second   *gavelv1.DecideRequest
		options  []grpc.CallOption
		answered int
		want     codes.Code
	}{
		"a request with no object": {second: &gavelv1.DecideRequest{}, answered: 1, want: codes.InvalidArgument},
		"a request over the limit": {second: configMapOfSize(gavelv1.MaxMessageBytes), answered: 1, want: codes.ResourceExhausted},
		"compression":              {second: good, options: []grpc.CallOption{grpc.UseCompressor(gzip.Name)}, want: codes.Unimplemented},
	} {
		if verdicts, err := stream(t, connection, []*gavelv1.DecideRequest{good, c.second, good}, c.options...); len(verdicts) != c.answered || status.Code(err) != c.want {
			t.Errorf("%s: got %v, %v", name, verdicts, err)
		}
	}
}
