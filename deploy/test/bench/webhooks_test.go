package bench

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/util/cert"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

func rightVerdict(s *sample, response *admissionv1.AdmissionResponse) bool {
	return string(response.UID) == s.uid && response.Allowed != s.violating
}

// rightDenials also expects Kubernetes' number of denials, from each copy of the policies.
func rightDenials(copies int) func(*sample, *admissionv1.AdmissionResponse) bool {
	return func(s *sample, response *admissionv1.AdmissionResponse) bool {
		return rightVerdict(s, response) && (response.Allowed || len(response.Result.Details.Causes) == copies*s.denials)
	}
}

// startGavel runs the two processes as the chart does, on a Unix socket.
func startGavel(b *testing.B, name string, correct func(*sample, *admissionv1.AdmissionResponse) bool, serverArgs ...string) *webhook {
	socket := "unix://" + socketPath(b)
	server := harness.Serve(b, slices.Concat([]string{"--listen", socket}, serverArgs)...)
	state := harness.Policies(b, namespaceManifest)
	adapter := harness.Adapter(b, server, "--server", socket, "--state", state).WaitReady()
	return &webhook{name, adapter.Address("webhook"), "/validate", []*harness.Process{adapter, server}, correct}
}

// startOPA spares it the two log lines that it writes for each request by default.
func startOPA(b *testing.B, w workload) *webhook {
	certificate, key := writeCertificate(b)
	address := freeAddress(b)
	opa := harness.StartProgram(b, tool(b, "GAVEL_BENCH_OPA"), slices.Concat([]string{
		"run", "--server", "--skip-version-check", "--log-level", "error",
		"--addr", address, "--tls-cert-file", certificate, "--tls-private-key-file", key,
	}, w.opa)...)
	awaitListener(b, "tcp", address)
	return &webhook{"OPA, 10 rules", address, "/v0/data/k8s/main", []*harness.Process{opa}, rightVerdict}
}

func tool(b *testing.B, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		b.Fatalf("%s is not set: run make bench", variable)
	}
	return path
}

// socketPath avoids b.TempDir, whose paths can be too long for a socket.
func socketPath(b *testing.B) string {
	folder, err := os.MkdirTemp("", "gavel")
	must(b, err)
	b.Cleanup(func() { must(b, os.RemoveAll(folder)) })
	return filepath.Join(folder, "socket")
}

func writeCertificate(b *testing.B) (certificatePath, keyPath string) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	must(b, err)
	folder := b.TempDir()
	certificatePath, keyPath = filepath.Join(folder, "tls.crt"), filepath.Join(folder, "tls.key")
	harness.WriteFile(b, certificatePath, string(certificate))
	harness.WriteFile(b, keyPath, string(key))
	return certificatePath, keyPath
}

func freeAddress(b *testing.B) string {
	listener, err := net.Listen("tcp", harness.AnyPort)
	must(b, err)
	defer listener.Close()
	return listener.Addr().String()
}

func awaitListener(b *testing.B, network, address string) {
	testcluster.Eventually(b, harness.Timeout, func() error {
		connection, err := net.Dial(network, address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}
