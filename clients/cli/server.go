package cli

import (
	"crypto/tls"

	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/grpc/grpctls"
)

// serverFlags are --server and the flags for its TLS.
type serverFlags struct {
	address, tokenFile string
	transport          grpctls.ClientFlags
}

func addServerFlags(command *cobra.Command) *serverFlags {
	server := &serverFlags{}
	command.Flags().StringVar(&server.address, "server", "", "ask the server, or the adapter's --decide-listen, at host:port or unix:///path")
	command.Flags().StringVar(&server.tokenFile, "server-token-file", "", "send the ServiceAccount token in this file, whose audience must be gavel; implies --server-tls")
	server.transport.AddTo(command.Flags())
	return server
}

// dialOrLoad reaches the server if one is named, and otherwise loads the policies in this process.
func (s *serverFlags) dialOrLoad(policies *PolicySet, backend Backend) (decider gavel.Decider, release func(), err error) {
	if s.address == "" {
		decider, err = policies.load(backend)
		return decider, func() {}, err
	}
	transport, err := s.transport.Config()
	if err != nil {
		return nil, nil, err
	}
	if transport == nil && s.tokenFile != "" {
		transport = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	connection, err := gavel.Dial(s.address, gavel.DialOptions{TLS: transport, TokenFile: s.tokenFile})
	if err != nil {
		return nil, nil, err
	}
	return connection, func() { _ = connection.Close() }, nil
}
