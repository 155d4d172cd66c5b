package podsecurity

import (
	"slices"

	"k8s.io/pod-security-admission/api"
	"k8s.io/utils/ptr"
)

// codes lists the controls that can be reported. A fixed level has only its own, and at "restricted" some
// take the place of the baseline's: restrictedVolumes that of hostPathVolumes.
func (s standard) codes(all controls) (codes []string) {
	var superseded []string
	for _, control := range all {
		if !s.readsLabels() {
			check, applies := inForce(control, api.LevelVersion{Level: *s.level, Version: ptr.Deref(s.version, api.LatestVersion())})
			if !applies {
				continue
			}
			for _, id := range check.OverrideCheckIDs {
				superseded = append(superseded, string(id))
			}
		}
		codes = append(codes, string(control.ID))
	}
	return slices.DeleteFunc(codes, func(code string) bool { return slices.Contains(superseded, code) })
}

// isOfWholePod reports whether a control reads no container.
func isOfWholePod(code string) bool {
	return slices.Contains([]string{"hostNamespaces", "hostPathVolumes", "restrictedVolumes", "sysctls"}, code)
}
