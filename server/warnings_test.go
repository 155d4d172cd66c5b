package server_test

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/apimachinery/pkg/util/wait"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

// An upgrade must not take a webhook down, so what only Strict refuses still starts and reloads.
func TestWhatAnEarlierReleaseServedLoadsWithAWarning(t *testing.T) {
	for want, policies := range map[string]string{
		"a policy for Kyverno": rule("a", "") + "---\n{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: x}}\n",
		"Gavel cannot convert": rule("a", matching("autoscaling", "v1", "*")) + rule("b", matching("autoscaling", "v2", "horizontalpodautoscalers")),
	} {
		options := optionsFor(t, policies)
		options.Strict = true
		if _, err := server.New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("strictly: got %v, want %s", err, want)
		}

		core, logs := observer.New(zap.WarnLevel)
		options.Strict, options.Logger, options.ReloadInterval = false, zap.New(core), time.Millisecond
		serving, err := server.New(options)
		if err != nil {
			t.Fatal(err)
		}
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = serving.Serve(t.Context(), listener) }()
		awaitWarning := func(part string) {
			t.Helper()
			if err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
				description, err := serving.Describe(ctx, &gavelv1.DescribeRequest{})
				return slices.ContainsFunc(description.GetWarnings(), func(warning *gavelv1.PolicyWarning) bool {
					return strings.Contains(warning.GetMessage(), part) && warning.GetFile() != "" && warning.GetLine() > 0
				}), err
			}); err != nil {
				t.Fatalf("no warning has %q: %v", part, err)
			}
		}
		awaitWarning(want)
		write(t, filepath.Join(options.Policies[0], "policies.yaml"), policies+rule("c", matching("coordination.k8s.io", "v1", "leases")))
		awaitWarning("never sent")
		logged := logs.Filter(func(entry observer.LoggedEntry) bool {
			problem, _ := entry.ContextMap()["problem"].(string)
			return strings.Contains(problem, want)
		})
		if logged.Len() != 2 {
			t.Errorf("want %q logged at the start and at the reload, got %v", want, logs.All())
		}
	}
}
