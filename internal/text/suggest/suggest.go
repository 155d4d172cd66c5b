// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"
)

// Longer input is no typo, and comparing it would take quadratic time.
const maxNameLength = 253

// Hint returns `; did you mean "x"?` for the nearest known name, or else lists a few known names.
func Hint(name string, known []string) string {
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	nearest, least := "", len(name)/3+2
	if len(name) <= maxNameLength {
		for _, candidate := range known {
			if edits := distance(strings.ToLower(name), strings.ToLower(candidate)); edits < least {
				nearest, least = candidate, edits
			}
		}
	}
	switch {
	case nearest != "":
		return fmt.Sprintf("; did you mean %q?", nearest)
	case len(known) > 0 && len(known) <= 12:
		return "; expected one of " + strings.Join(known, ", ")
	default:
		return ""
	}
}

// Hints is Hint for many names. Only the first few get one, since each takes a pass through all that is known.
func Hints(known []string) func(name string) string {
	left := 20
	return func(name string) string {
		if left--; left < 0 {
			return ""
		}
		return Hint(name, known)
	}
}

// Nearest returns the known name that takes the fewest edits, however many those are. There must be one.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name[:min(len(name), maxNameLength)])
	return slices.MinFunc(known, func(a, b string) int { return distance(name, strings.ToLower(a)) - distance(name, strings.ToLower(b)) })
}

// distance counts the insertions, deletions and substitutions that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			substitution := diagonal
			if a[i] != b[j] {
				substitution++
			}
			diagonal, row[j+1] = row[j+1], min(substitution, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
