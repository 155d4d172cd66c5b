package server_test

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

func serve(t *testing.T, options server.Options) (*server.Server, *grpc.ClientConn) {
	t.Helper()
	decider, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	connection, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- decider.Serve(t.Context(), listener) }()
	t.Cleanup(func() {
		_ = connection.Close()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return decider, connection
}

func TestReloadKeepsTheLastGoodSet(t *testing.T) {
	registry := prometheus.NewRegistry()
	options := optionsFor(t, rule("first", "settings: {refuse: x}"))
	options.Metrics, options.ReloadInterval = registry, 10*time.Millisecond
	decider, _ := serve(t, options)
	change := func(content, wantError, wantRule, wantGauge string) {
		t.Helper()
		write(t, filepath.Join(options.Policies[0], "policies.yaml"), content)
		err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			description, err := decider.Describe(ctx, &gavelv1.DescribeRequest{})
			loadError := description.GetLoadError()
			return strings.Contains(loadError, wantError) && (loadError == "") == (wantError == ""), err
		})
		if err != nil {
			t.Fatalf("waiting for load error %q: %v", wantError, err)
		}
		expect(t, call(t, decider, create(configMap(""))), "deny", wantRule+" Refused deny")
		const gauge = "# HELP gavel_policy_load_failed 1 while the newest policy files are refused and an older set serves.\n" +
			"# TYPE gavel_policy_load_failed gauge\ngavel_policy_load_failed "
		if err := testutil.GatherAndCompare(registry, strings.NewReader(gauge+wantGauge+"\n"), "gavel_policy_load_failed"); err != nil {
			t.Error(err)
		}
	}
	change(rule("good", "")+rule("bad", "mode: loud"), "policies.yaml:10", "first", "1")
	change("", "no policies", "first", "1")
	change(rule("second", "settings: {refuse: x}"), "", "second", "0")

	// The series of "first" went with it: what is left is allow and deny of "second".
	if series, err := testutil.GatherAndCount(registry, "gavel_rule_decisions_total"); err != nil || series != 2 {
		t.Errorf("%d series, %v; want 2", series, err)
	}
}

func TestEmptiedFileKeepsItsRulesForAWhile(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	options := optionsFor(t, rule("first", "settings: {refuse: x}"))
	options.Logger, options.ReloadInterval = zap.New(core), 5*time.Millisecond
	other := filepath.Join(options.Policies[0], "other.yaml")
	write(t, other, rule("other", "settings: {refuse: x}"))
	decider, _ := serve(t, options)
	write(t, other, "")
	if err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return logs.FilterMessage("policies loaded").Len() == 2, nil
	}); err != nil {
		t.Fatal(err)
	}
	if entries := logs.All(); !strings.Contains(entries[1].Message, "was emptied") || entries[2].Time.Sub(entries[1].Time) < 50*options.ReloadInterval {
		t.Errorf("the rules were dropped without a wait: %v", entries)
	}
	expect(t, call(t, decider, create(configMap(""))), "deny", "first Refused deny")
}

func TestMessageLimit(t *testing.T) {
	_, connection := serve(t, optionsFor(t, rule("r", "")))
	for size, want := range map[int]codes.Code{5 << 20: codes.OK, gavelv1.MaxMessageBytes: codes.ResourceExhausted} {
		if _, err := gavelv1.NewDecisionServiceClient(connection).Decide(t.Context(), configMapOfSize(size)); status.Code(err) != want {
			t.Errorf("%d bytes: %v, want %v", size, err, want)
		}
	}
}

func TestDrainingServerIsUnhealthyButAnswers(t *testing.T) {
	decider, connection := serve(t, optionsFor(t, rule("r", "")))
	for _, want := range []healthv1.HealthCheckResponse_ServingStatus{healthv1.HealthCheckResponse_SERVING, healthv1.HealthCheckResponse_NOT_SERVING} {
		if health, err := healthv1.NewHealthClient(connection).Check(t.Context(), &healthv1.HealthCheckRequest{}); health.GetStatus() != want {
			t.Errorf("health %v, %v; want %v", health, err, want)
		}
		if _, err := gavelv1.NewDecisionServiceClient(connection).Decide(t.Context(), create(configMap(""))); err != nil {
			t.Error(err)
		}
		decider.Drain()
	}
}
