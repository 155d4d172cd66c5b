package service_test

import (
	"testing"

	"github.com/gavel-policy/gavel/internal/moduletest"
	"github.com/gavel-policy/gavel/rules/service"
)

func TestCases(t *testing.T) { moduletest.Run(t, service.New()) }

func TestMistakesInSettingsNameTheirField(t *testing.T) {
	moduletest.ExpectRefused(t, service.New(), map[string]string{
		`{profile: v1.21}`:                              "spec.settings.profile",
		`{gates: {IPv6DualStack: false}}`:               "spec.settings.gates",
		`{profile: v1.20, gates: {DualStack: false}}`:   "spec.settings.gates.DualStack",
		`{profile: v1.20, serviceCIDRs: [10.0.0.0/16]}`: "spec.settings.serviceCIDRs",
		`{serviceCIDRs: [10.0.0.0]}`:                    "spec.settings.serviceCIDRs[0]",
		`{serviceCIDRs: [10.0.0.0/16, 10.1.0.0/16]}`:    "spec.settings.serviceCIDRs[1]",
	})
}
