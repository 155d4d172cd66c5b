// Package certs supplies the adapter's serving certificate, and replaces it without failing a call.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// The names of the files in a folder, and of the keys in a Secret.
const (
	certificateFile = "tls.crt"
	keyFile         = "tls.key"
	rootsFile       = "ca.crt"
	rootKeyFile     = "ca.key"
)

// files holds PEM text by name.
type files map[string][]byte

// Identity is a serving certificate, with the certificates that a client must trust to accept it.
type Identity struct {
	pair  tls.Certificate
	roots []*x509.Certificate
	// expires is when the certificate, or the first of its issuers, ends.
	expires time.Time
}

// parseIdentity makes a certificate its own root if the roots given do not vouch for it.
func parseIdentity(given files) (*Identity, error) {
	pair, err := tls.X509KeyPair(given[certificateFile], given[keyFile])
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certificateFile, keyFile, err)
	}
	identity := &Identity{pair: pair, expires: pair.Leaf.NotAfter}
	if text := given[rootsFile]; len(text) > 0 {
		if identity.roots, err = certutil.ParseCertsPEM(text); err != nil {
			return nil, fmt.Errorf("%s: %w", rootsFile, err)
		}
	}
	chain := identity.chainTo(identity.roots)
	if chain == nil {
		identity.roots = append(identity.roots, pair.Leaf)
	}
	for _, issuer := range chain {
		if issuer.NotAfter.Before(identity.expires) {
			identity.expires = issuer.NotAfter
		}
	}
	return identity, nil
}

// chainTo returns nil if a client with these roots would not accept the certificate now.
func (i *Identity) chainTo(roots []*x509.Certificate) []*x509.Certificate {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, root := range roots {
		options.Roots.AddCert(root)
	}
	for _, encoded := range i.pair.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(encoded); err == nil {
			options.Intermediates.AddCert(intermediate)
		}
	}
	chains, err := i.pair.Leaf.Verify(options)
	if err != nil {
		return nil
	}
	return chains[0]
}

func (i *Identity) equal(other *Identity) bool {
	return other != nil && slices.EqualFunc(i.pair.Certificate, other.pair.Certificate, slices.Equal) &&
		slices.EqualFunc(i.roots, other.roots, (*x509.Certificate).Equal)
}
