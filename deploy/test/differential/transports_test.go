package differential

import (
	"context"
	"net"
	"testing"

	"github.com/gavel-policy/gavel/adapter"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// start serves on a loopback port until the test ends.
func start(t *testing.T, serve func(context.Context, net.Listener) error) (address string) {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	done := make(chan error)
	go func() { done <- serve(t.Context(), listener) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func TestCasesOverGRPCAndThroughTheWebhook(t *testing.T) {
	for _, module := range []string{"tidb-partition", "volume-snapshot"} {
		eachCase(t, module, func(t *testing.T, c testCase) {
			t.Parallel()
			connection := must(gavel.Dial(start(t, newServer(t, rule(module, string(c.Options))).Serve), gavel.DialOptions{}))
			defer connection.Close()
			c.expectFindings(t, c.decide(t, connection, gavelv1.Phase_PHASE_UNSPECIFIED))

			webhook := must(adapter.New(adapter.Options{Server: connection, State: c.state()}))
			address := start(t, webhook.Serve)
			testcluster.Eventually(t, harness.Patience, webhook.Ready)
			response, err := harness.Review(address, "/validate", c.review())
			if err != nil {
				t.Fatal(err)
			}
			if response.Allowed != c.allowed() {
				t.Fatalf("the webhook answered %+v", response)
			}
			if !response.Allowed {
				expectSet(t, "the webhook's causes", causes(response.Result), c.Errors)
			}
		})
	}
}
