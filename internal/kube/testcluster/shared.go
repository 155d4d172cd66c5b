package testcluster

import (
	"fmt"
	"os"
	"sync"
	"testing"
)

// Shared is one cluster for all the tests of a package. It starts when a test first asks for it,
// so the tests that need none also run under -short.
//
//	var shared testcluster.Shared
//
//	func TestMain(m *testing.M) { shared.Main(m) }
type Shared struct {
	Options Options

	start   sync.Once
	cluster *Cluster
	err     error
}

// Get returns the cluster. Under -short it skips the test.
func (s *Shared) Get(t testing.TB) *Cluster {
	t.Helper()
	SkipIfShort(t)
	s.start.Do(func() { s.cluster, s.err = Start(s.Options) })
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.cluster
}

// Main is for TestMain: it runs the tests, then stops the cluster if one was started.
func (s *Shared) Main(m *testing.M) {
	m.Run()
	if s.cluster == nil {
		return
	}
	if err := s.cluster.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, "stopping the cluster:", err)
		os.Exit(1)
	}
}

// SkipIfShort skips, under -short, a test that runs one of Kubernetes' programs.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip(`skipped under -short: it needs Kubernetes' programs, which "make test-all" installs`)
	}
}
