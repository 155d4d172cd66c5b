package cli

import (
	"github.com/spf13/cobra"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/grpc/grpctls"
)

// serverFlags are --server and the flags for its TLS.
type serverFlags struct {
	address   string
	transport grpctls.ClientFlags
}

func addServerFlags(command *cobra.Command) *serverFlags {
	server := &serverFlags{}
	command.Flags().StringVar(&server.address, "server", "", "ask the Gavel server at host:port or unix:///path, with the policies that it has")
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
	connection, err := gavel.Dial(s.address, gavel.DialOptions{TLS: transport})
	if err != nil {
		return nil, nil, err
	}
	return connection, func() { _ = connection.Close() }, nil
}
