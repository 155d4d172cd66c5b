package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/gavel-policy/gavel/adapter"
)

// decideFlags are for the decision service that an adapter offers other programs.
type decideFlags struct {
	address string
	options adapter.DecideOptions
}

func (f *decideFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "decide-listen", "", "also serve gRPC decisions, with the cluster's state, on this host:port or unix:///path")
}

// addClusterFlagsTo declares those that gavel dev has no use for.
func (f *decideFlags) addClusterFlagsTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.options.CertificateDir, "decide-cert-dir", "", "a folder with the tls.crt and tls.key of --decide-listen, reloaded live (default: the webhook's certificate)")
	flags.StringSliceVar(&f.options.Hosts, "decide-hosts", nil, "the names by which callers reach --decide-listen, for a certificate that the adapter makes")
	flags.StringVar(&f.options.ClientCAFile, "decide-client-ca", "", "on --decide-listen, accept client certificates signed by this CA (PEM)")
	flags.Int64Var(&f.options.Concurrency, "decide-concurrency", adapter.DefaultDecideConcurrency, "the most calls to --decide-listen that are worked on at once")
	flags.Int64Var(&f.options.MaxInFlightRequests, "decide-max-inflight-requests", adapter.DefaultDecideMaxInFlightRequests, "the most calls to --decide-listen that are held at once")
	flags.Int64Var(&f.options.MaxInFlightBytes, "decide-max-inflight-bytes", adapter.DefaultDecideMaxInFlightBytes, "the most bytes of large calls to --decide-listen that are held at once")
}

// listen gives nil if the service is not wanted. The adapter closes the listener.
func (f *decideFlags) listen(ctx context.Context) (*adapter.DecideOptions, error) {
	options := f.options
	asksForTLS := options.CertificateDir != "" || options.ClientCAFile != "" || len(options.Hosts) > 0
	if f.address == "" {
		if asksForTLS {
			return nil, errors.New("--decide-cert-dir, --decide-hosts and --decide-client-ca need --decide-listen")
		}
		return nil, nil
	}
	var err error
	if options.Listener, err = listen(ctx, f.address); err != nil {
		return nil, fmt.Errorf("--decide-listen: %w", err)
	}
	options.Open = isLocal(options.Listener) && !asksForTLS
	return &options, nil
}
