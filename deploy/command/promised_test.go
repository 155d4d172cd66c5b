package command

import (
	"flag"
	"testing"

	"github.com/gavel-policy/gavel/deploy/internal/compat"
)

var updatePromised = flag.Bool("update-promised", false, "add new commands and flags to their record")

// deploy/compat.mk runs this guard. It is a test because only this package can build the root command.
func TestCommandsAreCompatible(t *testing.T) {
	if err := compat.Commands(newRoot(nil)).Check("../promised/commands.txt", *updatePromised); err != nil {
		t.Fatal(err)
	}
}
