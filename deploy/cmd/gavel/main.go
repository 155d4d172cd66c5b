// Gavel decides Kubernetes admission requests by policy.
package main

import (
	"github.com/gavel-policy/gavel/deploy/command"
)

func main() {
	command.Main()
}
