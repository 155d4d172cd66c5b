// Package grpctls turns command-line flags into TLS settings for the decision service.
// Key pairs are read at each handshake, so a renewed certificate needs no restart.
package grpctls

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/spf13/pflag"
)

// ServerFlags configure the listening side.
type ServerFlags struct{ certFile, keyFile, clientCAFile string }

// AddTo declares the flags.
func (f *ServerFlags) AddTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.certFile, "tls-cert", "", "serve gRPC over TLS with this certificate (PEM)")
	flags.StringVar(&f.keyFile, "tls-key", "", "the key of --tls-cert (PEM)")
	flags.StringVar(&f.clientCAFile, "tls-client-ca", "", "require client certificates signed by this CA (PEM)")
}

// Config returns nil when no flag asks for TLS.
func (f *ServerFlags) Config() (*tls.Config, error) {
	if *f == (ServerFlags{}) {
		return nil, nil
	}
	if f.certFile == "" || f.keyFile == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	current, err := latestGood(f.load)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current(), nil },
	}, nil
}

func (f *ServerFlags) load() (*tls.Config, error) {
	pair, err := loadPair(f.certFile, f.keyFile)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*pair}}
	if f.clientCAFile != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = loadPool(f.clientCAFile)
	}
	return config, err
}

// AcceptClientCertificates has a server verify the certificate of a client that sends one. With no file it asks for none.
func AcceptClientCertificates(config *tls.Config, caFile string) (*tls.Config, error) {
	if caFile == "" {
		return config, nil
	}
	current, err := latestGood(func() (_ *tls.Config, err error) {
		asking := config.Clone()
		asking.ClientAuth = tls.VerifyClientCertIfGiven
		asking.ClientCAs, err = loadPool(caFile)
		return asking, err
	})
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current(), nil }}, err
}

// ClientFlags configure the calling side.
type ClientFlags struct {
	enabled                         bool
	caFile, certFile, keyFile, name string
}

// AddTo declares the flags.
func (f *ClientFlags) AddTo(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "server-tls", false, "call the server over TLS; implied by the other --server-* flags")
	flags.StringVar(&f.caFile, "server-ca", "", "trust this CA (PEM) for the server, not the system's")
	flags.StringVar(&f.certFile, "server-client-cert", "", "present this certificate (PEM) to the server")
	flags.StringVar(&f.keyFile, "server-client-key", "", "the key of --server-client-cert (PEM)")
	flags.StringVar(&f.name, "server-name", "", "the name in the server's certificate, if not its address")
}

// Config returns nil when no flag asks for TLS.
func (f *ClientFlags) Config() (config *tls.Config, err error) {
	if *f == (ClientFlags{}) {
		return nil, nil
	}
	config = &tls.Config{MinVersion: tls.VersionTLS12, ServerName: f.name}
	if f.caFile != "" {
		if config.RootCAs, err = loadPool(f.caFile); err != nil {
			return nil, err
		}
	}
	if (f.certFile == "") != (f.keyFile == "") {
		return nil, errors.New("a client certificate needs both --server-client-cert and --server-client-key")
	}
	if f.certFile == "" {
		return config, nil
	}
	current, err := latestGood(func() (*tls.Certificate, error) { return loadPair(f.certFile, f.keyFile) })
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current(), nil }
	return config, err
}

// latestGood loads once now, and returns a function that loads again but outlasts a half-written renewal.
func latestGood[T any](load func() (*T, error)) (func() *T, error) {
	var good atomic.Pointer[T]
	first, err := load()
	good.Store(first)
	return func() *T {
		if fresh, err := load(); err == nil {
			good.Store(fresh)
		}
		return good.Load()
	}, err
}

func loadPair(certFile, keyFile string) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("loading %s and %s: %w", certFile, keyFile, err)
	}
	return &pair, nil
}

func loadPool(file string) (*x509.CertPool, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, nil
}
