package command

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/rules"
)

const devBanner = `Gavel is serving.
  gRPC     %[1]s
  webhook  https://%[2]s/validate and /mutate
Try:
  grpcurl -plaintext -d '{"admission": {"object": {"inline": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "default"}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}}}}}' %[1]s gavel.v1.DecisionService/Decide
`

func devCommand(modules []rules.Module) *cobra.Command {
	command := &cobra.Command{
		Use:   "dev -p PATH [--state PATH]",
		Short: "Run the server and the adapter on loopback, with no cluster",
		Long: `Run the server and the adapter in one process on loopback, with files standing for the cluster.
The policy files are reloaded when they change.`,
		Args: cobra.NoArgs,
	}
	serving, hook, running := addServerFlags(command, modules), addWebhookFlags(command), addProcessFlags(command, 0)
	grpcAddress := command.Flags().String("listen", defaultServerAddress, "the gRPC server's host:port, or unix:///path")
	webhookAddress := command.Flags().String("webhook-listen", "127.0.0.1:8443", "the webhook's host:port")

	command.RunE = serving.closeAfter(func(command *cobra.Command, _ []string) error {
		p, err := running.start(command, "gavel-dev")
		if err != nil {
			return err
		}
		decisions, err := serving.newServer(p)
		if err != nil {
			return err
		}
		grpcListener, err := listenLocally(command.Context(), "--listen", *grpcAddress)
		if err != nil {
			return err
		}
		defer grpcListener.Close()
		webhookListener, err := listenLocally(command.Context(), "--webhook-listen", *webhookAddress)
		if err != nil {
			return err
		}
		defer webhookListener.Close()
		webhook, connection, err := hook.newAdapter(command.Context(), p, dialAddress(grpcListener), gavel.DialOptions{})
		if err != nil {
			return err
		}
		defer connection.Close()

		p.logListening("grpc", grpcListener)
		p.logListening("webhook", webhookListener)
		if _, err := fmt.Fprintf(command.OutOrStdout(), devBanner, dialAddress(grpcListener), webhookListener.Addr()); err != nil {
			return err
		}
		return p.run(command.Context(), webhook.Ready,
			func(ctx context.Context) error { return decisions.Serve(ctx, grpcListener) },
			func(ctx context.Context) error { return webhook.Serve(ctx, webhookListener) })
	})
	return command
}

func listenLocally(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := listen(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if !isLocal(listener) {
		_ = listener.Close() // Nothing has used it.
		return nil, fmt.Errorf("%s: %s is not on loopback; use gavel serve and gavel adapter for that", flag, address)
	}
	return listener, nil
}
