package differential

import (
	"context"
	"net"
	"testing"

	"github.com/gavel-policy/gavel/adapter"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
	"github.com/gavel-policy/gavel/internal/moduletest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/tidbpartition"
	"github.com/gavel-policy/gavel/rules/volumesnapshot"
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
	for folder, module := range map[string]rules.Module{"tidbpartition": tidbpartition.New(), "volumesnapshot": volumesnapshot.New()} {
		moduletest.EachCase(t, "../../../rules/"+folder+"/testdata", func(t *testing.T, c moduletest.Case) {
			t.Parallel()
			connection := must(gavel.Dial(start(t, moduletest.NewServer(t, module, string(c.Options)).Serve), gavel.DialOptions{}))
			defer connection.Close()
			c.ExpectFindings(t, c.Decide(t, connection, gavelv1.Phase_PHASE_UNSPECIFIED))

			state := facts.NewFiles()
			for _, object := range c.Facts {
				harness.Must(t, state.Add(object))
			}
			webhook := must(adapter.New(adapter.Options{Server: connection, State: state}))
			address := start(t, webhook.Serve)
			testcluster.Eventually(t, harness.Timeout, webhook.Ready)
			response, err := harness.Review(address, "/validate", c.Review(t))
			if err != nil {
				t.Fatal(err)
			}
			if response.Allowed != c.WantsAllowed() {
				t.Fatalf("the webhook answered %+v", response)
			}
			if !response.Allowed {
				moduletest.ExpectSet(t, "the webhook's causes", causes(response.Result), c.Errors)
			}
		})
	}
}
