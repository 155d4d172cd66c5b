package statefulset_test

import (
	"testing"

	"github.com/gavel-policy/gavel/internal/moduletest"
	"github.com/gavel-policy/gavel/rules/statefulset"
)

func TestCases(t *testing.T) { moduletest.Run(t, statefulset.New()) }

func TestMistakesInSettingsNameTheirField(t *testing.T) {
	moduletest.ExpectRefused(t, statefulset.New(), map[string]string{
		`{extraChecks: audit}`: "spec.settings.extraChecks",
		`{extraChecks: true}`:  "spec.settings.extraChecks",
		`{profile: v1.7}`:      "spec.settings.profile",
	})
}
