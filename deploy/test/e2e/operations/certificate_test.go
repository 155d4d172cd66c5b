package operations_test

import (
	"crypto/x509"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// certFiles is a certificate with a CA of its own, as cert-manager would supply it.
type certFiles struct {
	certificate, key, rootText []byte
	root                       *x509.Certificate
}

func newCertFiles(t *testing.T) certFiles {
	t.Helper()
	chainText, key, err := certutil.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	harness.Must(t, err)
	chain, err := certutil.ParseCertsPEM(chainText)
	harness.Must(t, err)
	rootText, err := certutil.EncodeCertificates(chain[1])
	harness.Must(t, err)
	return certFiles{chainText, key, rootText, chain[1]}
}

func (c certFiles) writeTo(t *testing.T, folder string) {
	t.Helper()
	harness.WriteFile(t, filepath.Join(folder, "ca.crt"), string(c.rootText))
	harness.WriteFile(t, filepath.Join(folder, "tls.crt"), string(c.certificate))
	harness.WriteFile(t, filepath.Join(folder, "tls.key"), string(c.key))
}

func TestAMismatchedPairIsIgnoredAndAGoodOneIsServedWithNoRestart(t *testing.T) {
	folder, first, second := t.TempDir(), newCertFiles(t), newCertFiles(t)
	first.writeTo(t, folder)
	adapter := harness.Install(t, useCluster(t), podRule).StartReplica("--cert-dir", folder, "--cert-lifetime", "1h").Adapter
	if log := adapter.Log(); !strings.Contains(log, "--cert-lifetime has no effect with --cert-dir") || strings.Count(log, "no effect") != 1 {
		t.Error("want one warning, about the lifetime")
	}
	awaitEnforcement(t)
	stop := keepChecking(t, func() error { return harness.FailsWith(tryForbiddenPod(), denial) })

	mismatched := second
	mismatched.key = first.key
	mismatched.writeTo(t, folder)
	awaitStatus(t, 1, "private key does not match")
	harness.Must(t, handshake(adapter, first.root), adapter.Ready())

	second.writeTo(t, folder)
	harness.Await(t, func() error { return handshake(adapter, second.root) })
	harness.Await(t, func() error {
		roots, err := registeredRoots(t)
		if err == nil && (len(roots) != 1 || !roots[0].Equal(second.root)) {
			err = errors.New("the old CA is still trusted")
		}
		return err
	})
	stop()
	awaitEnforcement(t)
}
