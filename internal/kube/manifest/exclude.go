package manifest

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Exclusions are patterns of files and folders to leave out. A pattern matches the end of a path, name by name,
// and ** stands for any number of names.
type Exclusions [][]string

// ParseExclusions takes patterns in the syntax of path.Match.
func ParseExclusions(patterns []string) (exclusions Exclusions, _ error) {
	for _, pattern := range patterns {
		names := namesIn(pattern)
		for _, name := range names {
			if _, err := path.Match(name, ""); err != nil || pattern == "" {
				return nil, fmt.Errorf("%q is not a pattern such as 'secret*' or 'charts/**/tests'", pattern)
			}
		}
		exclusions = append(exclusions, slices.Insert(names, 0, "**"))
	}
	return exclusions, nil
}

func namesIn(file string) []string { return strings.Split(path.Clean(filepath.ToSlash(file)), "/") }

// match also tries the folders of a relative path. Those of an absolute one may lie above the project.
func (e Exclusions) match(file string) bool {
	names := namesIn(file)
	if last := names[len(names)-1]; last == "." || last == ".." {
		return false
	}
	return slices.ContainsFunc(e, func(pattern []string) bool { return matchNames(pattern, names) }) ||
		len(e) > 0 && filepath.IsLocal(file) && e.match(filepath.Dir(file))
}

func matchNames(pattern, names []string) bool {
	// matches[i] says that the pattern so far matches the first i names.
	matches := make([]bool, len(names)+1)
	matches[0] = true
	for _, step := range pattern {
		next := make([]bool, len(matches))
		for i := range next {
			if step == "**" {
				next[i] = matches[i] || i > 0 && next[i-1]
			} else if i > 0 && matches[i-1] {
				next[i], _ = path.Match(step, names[i-1]) // Parsing has checked it.
			}
		}
		matches = next
	}
	return matches[len(names)]
}
