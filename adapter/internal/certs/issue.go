package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"maps"
	"net"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// backdating allows for an API server whose clock is behind.
const backdating = time.Hour

// Issuer says what certificates to make. Each is renewed when a third of its lifetime is left.
type Issuer struct {
	// Hosts are DNS names and IP addresses.
	Hosts                []string
	Lifetime, CALifetime time.Duration
}

// renew returns the files with whatever is missing, broken or due replaced, and whether anything was.
func (i Issuer) renew(old files, now time.Time) (files, bool, error) {
	renewed := files{}
	maps.Copy(renewed, old)
	// The CA that signs is the first of the roots.
	authority, err := tls.X509KeyPair(old[rootsFile], old[rootKeyFile])
	if err != nil || !authority.Leaf.IsCA || authority.Leaf.NotAfter.Sub(now) < i.CALifetime/3 {
		if authority, err = i.replaceAuthority(renewed, now); err != nil {
			return nil, false, err
		}
	}
	hosts := i.Hosts
	if serving, err := tls.X509KeyPair(old[certificateFile], old[keyFile]); err == nil {
		leaf := serving.Leaf
		lacksHost := slices.ContainsFunc(hosts, func(host string) bool { return leaf.VerifyHostname(host) != nil })
		if !lacksHost && leaf.CheckSignatureFrom(authority.Leaf) == nil && leaf.NotAfter.Sub(now) >= i.Lifetime/3 {
			return old, false, nil
		}
		// Replicas that were given different hosts would otherwise undo each other's work for ever.
		hosts = slices.Concat(hosts, leaf.DNSNames)
		for _, address := range leaf.IPAddresses {
			hosts = append(hosts, address.String())
		}
	}
	renewed[certificateFile], renewed[keyFile], err = sign(i.servingTemplate(hosts, now), &authority)
	return renewed, true, err
}

// replaceAuthority keeps the earlier roots until they expire, for replicas that still depend on them.
func (i Issuer) replaceAuthority(in files, now time.Time) (tls.Certificate, error) {
	root, key, err := sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: "Gavel webhook CA " + rand.Text()[:8]},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(i.CALifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	earlier, _ := certutil.ParseCertsPEM(in[rootsFile]) // Unreadable roots vouch for nobody.
	kept, err := certutil.EncodeCertificates(slices.DeleteFunc(earlier, func(c *x509.Certificate) bool { return now.After(c.NotAfter) })...)
	if err != nil {
		return tls.Certificate{}, err
	}
	in[rootsFile], in[rootKeyFile] = slices.Concat(root, kept), key
	return tls.X509KeyPair(root, key)
}

func (i Issuer) servingTemplate(hosts []string, now time.Time) *x509.Certificate {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Gavel webhook"},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(i.Lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// sign makes a key and its certificate, self-signed if authority is nil. An API server opens many
// connections, and ECDSA keeps their handshakes cheap.
func sign(template *x509.Certificate, authority *tls.Certificate) (certificatePEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	if certificatePEM, err = certutil.EncodeCertificates(&x509.Certificate{Raw: encoded}); err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return certificatePEM, keyPEM, err
}
