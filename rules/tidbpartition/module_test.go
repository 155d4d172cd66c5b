package tidbpartition_test

import (
	"testing"

	"github.com/gavel-policy/gavel/internal/moduletest"
	"github.com/gavel-policy/gavel/rules/tidbpartition"
)

func TestCases(t *testing.T) { moduletest.Run(t, tidbpartition.New()) }

func TestMistakesInSettingsNameTheirField(t *testing.T) {
	moduletest.ExpectRefused(t, tidbpartition.New(), map[string]string{
		`{missingPartition: deny}`: "spec.settings.missingPartition",
		`{exemptUnchange: false}`:  `did you mean "exemptUnchanged"`,
	})
}
