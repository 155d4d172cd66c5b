// Gavel decides Kubernetes admission requests by policy.
package main

import (
	"github.com/gavel-policy/gavel/deploy/command"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/clusterquota"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
	"github.com/gavel-policy/gavel/rules/kyverno"
	"github.com/gavel-policy/gavel/rules/podsecurity"
	"github.com/gavel-policy/gavel/rules/service"
	"github.com/gavel-policy/gavel/rules/statefulset"
	"github.com/gavel-policy/gavel/rules/tidbpartition"
	"github.com/gavel-policy/gavel/rules/unique"
	"github.com/gavel-policy/gavel/rules/volumesnapshot"
)

func main() {
	command.Main(
		cel.New(),
		clusterquota.New(),
		gatekeeper.New(),
		kyverno.New(),
		podsecurity.New(),
		service.New(),
		statefulset.New(),
		tidbpartition.New(),
		unique.New(),
		volumesnapshot.New(),
	)
}
