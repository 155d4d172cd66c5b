// Package server_test runs gavel serve, adapter and dev as processes, with no cluster.
package server_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

const (
	examples = "../../../examples"
	policies = examples + "/policies"
	denied   = examples + "/manifests/denied.yaml"
)

// selfSigned writes NAME.crt and NAME.key, good for a server on loopback, for a client, and as their own CA.
func selfSigned(t *testing.T, name string) (certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	keyText, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		t.Fatal(err)
	}
	harness.WriteFile(t, name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	harness.WriteFile(t, name+".key", string(keyText))
	return name + ".crt", name + ".key"
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	serverCert, serverKey := selfSigned(t, filepath.Join(folder, "server"))
	clientCert, clientKey := selfSigned(t, filepath.Join(folder, "client"))
	strangerCert, strangerKey := selfSigned(t, filepath.Join(folder, "stranger"))
	server := harness.Serve(t, "-p", policies, "--tls-cert", serverCert, "--tls-key", serverKey, "--tls-client-ca", clientCert)
	expect := func(situation string, exitCode int, flags ...string) {
		t.Helper()
		if result := harness.Run(t, append([]string{"check", "--server", server.Address("grpc"), denied}, flags...)...); result.ExitCode != exitCode {
			t.Errorf("%s: %+v, want exit code %d", situation, result, exitCode)
		}
	}
	trusted := []string{"--server-ca", serverCert, "--server-client-cert", clientCert, "--server-client-key", clientKey}
	expect("a trusted client", 1, trusted...)
	expect("plain text", 2)
	expect("no client certificate", 2, "--server-ca", serverCert)
	expect("a stranger", 2, "--server-ca", serverCert, "--server-client-cert", strangerCert, "--server-client-key", strangerKey)
	harness.Adapter(t, server, append(trusted, "--state", examples+"/state")...).WaitReady()

	harness.WriteFile(t, serverKey, "half written")
	expect("during a renewal", 1, trusted...)
	selfSigned(t, filepath.Join(folder, "server"))
	expect("trusting only the renewed certificate", 1, trusted...)
}

func TestPlainTextStaysOnTheMachine(t *testing.T) {
	t.Parallel()
	if result := harness.Run(t, "serve", "-p", policies, "--listen", ":0"); result.ExitCode != 2 || !strings.Contains(result.Stderr, "--insecure-plaintext") {
		t.Errorf("got %+v, want a refusal", result)
	}
}

func TestSocketOfAKilledServerIsTakenOver(t *testing.T) {
	t.Parallel()
	// A socket's path is limited to about 100 bytes, which a test's own folder can exceed.
	folder, err := os.MkdirTemp("", "gavel")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(folder)
	socket := "unix://" + filepath.Join(folder, "s")

	first := harness.Serve(t, "-p", policies, "--listen", socket)
	if result := harness.Run(t, "serve", "-p", policies, "--listen", socket); result.ExitCode != 2 {
		t.Errorf("a second server on a live socket: %+v", result)
	}
	first.Kill()
	harness.Serve(t, "-p", policies, "--listen", socket)
	if result := harness.Run(t, "check", "--server", socket, denied); result.ExitCode != 1 {
		t.Errorf("got %+v, want a denial", result)
	}
}
