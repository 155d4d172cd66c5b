package kinds

import (
	"regexp"
	"strings"
)

var (
	takesES  = regexp.MustCompile(`(s|x|z|ch|sh)$`)
	takesIES = regexp.MustCompile(`[^aeiou]y$`)
)

// GuessPlural is for a custom kind whose definition is not at hand. It follows English, as CRDs do:
// Kubernetes' own guess for a Gateway is gatewaies.
func GuessPlural(kind string) string {
	switch noun := strings.ToLower(kind); {
	case takesES.MatchString(noun):
		return noun + "es"
	case takesIES.MatchString(noun):
		return strings.TrimSuffix(noun, "y") + "ies"
	default:
		return noun + "s"
	}
}
