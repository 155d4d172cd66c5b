// Gavel decides Kubernetes admission requests by policy.
package main

import (
	"github.com/gavel-policy/gavel/deploy/command"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/rules/tidbpartition"
	"github.com/gavel-policy/gavel/rules/volumesnapshot"
)

func main() {
	command.Main(
		cel.New(),
		podsecurity.New(),
		tidbpartition.New(),
		volumesnapshot.New(),
	)
}
