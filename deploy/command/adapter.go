package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gavel-policy/gavel/adapter"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/grpc/grpctls"
	"github.com/gavel-policy/gavel/rules"
)

// webhookFlags are those that adapter and dev share.
type webhookFlags struct {
	options adapter.Options
	state   []string
	decide  decideFlags
}

func addWebhookFlags(command *cobra.Command) *webhookFlags {
	f, flags := &webhookFlags{options: adapter.Options{Version: buildVersion()}}, command.Flags()
	flags.StringArrayVar(&f.state, "state", nil, "a file or folder of objects that stand for the cluster; may be repeated")
	flags.StringVar(&f.options.CertificateDir, "cert-dir", "", "a folder with tls.crt, tls.key and perhaps ca.crt, reloaded live (default: make a certificate)")
	f.decide.addTo(flags)
	return f
}

// newAdapter connects to the server. The caller closes the connection.
func (f *webhookFlags) newAdapter(ctx context.Context, p *process, server string, dialing gavel.DialOptions) (*adapter.Adapter, *gavel.Conn, error) {
	options := f.options
	options.Logger, options.Metrics, options.Tracing = p.logger, p.registry, p.tracing
	if len(f.state) > 0 {
		files, err := facts.Load(f.state...)
		if err != nil {
			return nil, nil, err
		}
		options.State = files
	}
	// A trace travels in a call's headers, so each traced request needs a call of its own.
	if dialing.Streams = p.tracing == nil; p.tracing != nil {
		dialing.GRPC = append(dialing.GRPC, grpc.WithStatsHandler(otelgrpc.NewClientHandler(
			otelgrpc.WithTracerProvider(p.tracing), otelgrpc.WithPropagators(propagation.TraceContext{}))))
	}
	connection, err := gavel.Dial(server, dialing)
	if err != nil {
		return nil, nil, err
	}
	options.Server = connection
	if options.Decide, err = f.decide.listen(ctx); err != nil {
		return nil, nil, errors.Join(err, connection.Close())
	}
	webhook, err := adapter.New(options)
	switch {
	case err != nil && options.Decide != nil:
		return nil, nil, errors.Join(err, connection.Close(), options.Decide.Listener.Close())
	case err != nil:
		return nil, nil, errors.Join(err, connection.Close())
	case options.Decide != nil:
		p.logListening("decide", options.Decide.Listener)
	}
	return webhook, connection, nil
}

// clusterFlags are those that mean something only with a cluster.
type clusterFlags struct {
	kubeconfig   string
	registration adapter.Registration
	policies     adapter.PolicyConfigMap
	sync         *syncFlags
}

func addClusterFlags(command *cobra.Command, options *adapter.Options, modules []rules.Module) *clusterFlags {
	f, flags := &clusterFlags{sync: addSyncFlags(command, modules)}, command.Flags()
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the cluster's kubeconfig file (default: the pod's service account)")
	flags.StringVar(&options.Name, "name", adapter.DefaultName, "the name of the webhook configurations, and the prefix of the Secret and Leases")
	flags.StringVar(&f.registration.Service, "register-service", "", "keep webhook configurations that call this Service, as NAMESPACE/NAME")
	flags.Int32Var(&f.registration.ServicePort, "register-port", adapter.DefaultServicePort, "the port of --register-service")
	flags.StringVar(&f.registration.URL, "register-url", "", "keep webhook configurations that call /mutate and /validate under this https URL")
	flags.DurationVar(&f.registration.Timeout, "register-timeout", adapter.DefaultWebhookTimeout, "how long the API server waits for an answer")
	flags.StringSliceVar(&f.registration.ExcludedNamespaces, "exclude-namespaces", []string{"kube-system"}, "namespaces to leave out of the registration, besides Gavel's own")
	flags.DurationVar(&options.CertificateLifetime, "cert-lifetime", adapter.DefaultCertificateLifetime, "the lifetime of a serving certificate that the adapter makes")
	flags.DurationVar(&options.CALifetime, "ca-lifetime", adapter.DefaultCALifetime, "the lifetime of a CA that the adapter makes")
	flags.DurationVar(&options.ReservationExpiry, "reservation-expiry", adapter.DefaultReservationExpiry, "how long a write that was never stored holds its quota and claims")
	flags.DurationVar(&options.RecountInterval, "recount-interval", adapter.DefaultRecountInterval, "how often quota usage is counted from stored objects")
	flags.StringVar(&f.policies.Name, "policies-configmap", "", "keep --policies-dir equal to this ConfigMap, which is in the adapter's namespace")
	flags.StringVar(&f.policies.Dir, "policies-dir", "", "the path at which the server is to find the files of --policies-configmap; it becomes a link")
	flags.StringVar(&f.policies.LastGood, "last-good-configmap", "", "copy to this existing ConfigMap each version of --policies-configmap that the server loads")
	command.MarkFlagsRequiredTogether("policies-configmap", "policies-dir")
	command.MarkFlagsMutuallyExclusive("policies-configmap", "state")
	command.MarkFlagsMutuallyExclusive("last-good-configmap", "state")
	command.MarkFlagsMutuallyExclusive("register-service", "register-url", "state")
	command.MarkFlagsMutuallyExclusive("kubeconfig", "state")
	return f
}

// applyTo reads only the named kubeconfig or the pod's own account. Falling back on ~/.kube/config
// could register a webhook in whichever cluster happens to be current.
func (f *clusterFlags) applyTo(options *adapter.Options) (err error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: f.kubeconfig}, &clientcmd.ConfigOverrides{})
	options.Cluster, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return errors.New("no cluster: outside a pod, give --kubeconfig or --state")
	}
	if err == nil {
		options.Namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if f.registration.Service != "" || f.registration.URL != "" {
		options.Registration = &f.registration
	}
	if f.policies != (adapter.PolicyConfigMap{}) {
		options.Policies = &f.policies
	}
	if options.Objects, err = f.sync.options(); err != nil {
		return err
	}
	options.PodName, options.PodUID = os.Getenv("POD_NAME"), os.Getenv("POD_UID")
	return pingOften()
}

// pingOften has client-go drop a silent connection after 9 s. With its own 45 s, the caches would be stale for that long.
// It takes these settings only from the environment.
func pingOften() error {
	setDefault := func(name, seconds string) error { return os.Setenv(name, cmp.Or(os.Getenv(name), seconds)) }
	return errors.Join(setDefault("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "2"), setDefault("HTTP2_PING_TIMEOUT_SECONDS", "7"))
}

// warnOfUnused does not refuse, since that would stop a replica that works.
func (f *clusterFlags) warnOfUnused(flags *pflag.FlagSet, options *adapter.Options, logger *zap.Logger) {
	warn := func(isUnused bool, why string, names ...string) {
		for _, name := range names {
			if isUnused && flags.Changed(name) {
				logger.Warn("--" + name + " has no effect " + why)
			}
		}
	}
	warn(f.registration.Service == "", "without --register-service", "register-port")
	warn(options.Registration == nil, "unless the adapter registers itself", "exclude-namespaces", "register-timeout")
	warn(options.CertificateDir != "", "with --cert-dir", "cert-lifetime", "ca-lifetime")
	warn(options.Cluster == nil, "with --state", "name", "reservation-expiry", "recount-interval")
}

func adapterCommand(modules []rules.Module) *cobra.Command {
	command := &cobra.Command{
		Use:   "adapter --server ADDR (--kubeconfig FILE | --state PATH)",
		Short: "Run the HTTPS admission webhook",
		Long: `Run the HTTPS admission webhook, at POST /mutate and POST /validate. It asks a server for each
decision, and supplies the cluster state that rules read. It registers itself only when asked.`,
		Args: cobra.NoArgs,
	}
	hook, running, flags := addWebhookFlags(command), addProcessFlags(command, defaultDrain), command.Flags()
	cluster := addClusterFlags(command, &hook.options, modules)
	hook.decide.addClusterFlagsTo(flags)
	server := flags.String("server", defaultServerAddress, "the server's host:port, or unix:///path")
	address := flags.String("listen", ":8443", "the webhook's host:port")
	flags.Int64Var(&hook.options.MaxInFlightRequests, "max-inflight-requests", adapter.DefaultMaxInFlightRequests, "the most reviews being judged at once")
	flags.Int64Var(&hook.options.MaxInFlightBytes, "max-inflight-bytes", adapter.DefaultMaxInFlightBytes, "the most bytes of reviews over 64 KiB held at once")
	var transport grpctls.ClientFlags
	transport.AddTo(flags)

	command.RunE = func(command *cobra.Command, _ []string) error {
		p, err := running.start(command, "gavel-adapter")
		if err != nil {
			return err
		}
		if len(hook.state) == 0 {
			if err := cluster.applyTo(&hook.options); err != nil {
				return err
			}
		}
		cluster.warnOfUnused(flags, &hook.options, p.logger)
		tlsConfig, err := transport.Config()
		if err != nil {
			return err
		}
		webhook, connection, err := hook.newAdapter(command.Context(), p, *server, gavel.DialOptions{TLS: tlsConfig})
		if err != nil {
			return err
		}
		defer connection.Close()
		listener, err := new(net.ListenConfig).Listen(command.Context(), "tcp", *address)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer listener.Close()
		p.logListening("webhook", listener)
		p.onDrain = webhook.Drain
		return p.run(command.Context(), webhook.Ready, func(ctx context.Context) error { return webhook.Serve(ctx, listener) })
	}
	return command
}
