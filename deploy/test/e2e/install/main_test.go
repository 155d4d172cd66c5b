// Package install_test installs Gavel as its users do: with the Helm chart, and with the role that gavel rbac prints.
package install_test

import (
	"testing"

	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// The cluster starts without Gavel's CRDs, since the chart must bring them.
var shared testcluster.Shared

func TestMain(m *testing.M) { shared.Main(m) }
