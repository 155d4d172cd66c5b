package fastcel

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// Patterns that are known only at run time may come from objects, so their cache is small.
const (
	cachedPatterns       = 256
	maxCachedPatternSize = 1024
)

// patternOf returns what compiles the node's value, giving nil for a bad pattern.
func patternOf(source *node) func(r *Run, pattern string) *regexp.Regexp {
	if pattern, ok := source.value.text(); ok {
		compiled, _ := regexp.Compile(pattern)
		return func(*Run, string) *regexp.Regexp { return compiled }
	}
	return func(r *Run, pattern string) *regexp.Regexp {
		if compiled, found := r.machine.patterns.Get(pattern); found {
			return compiled.(*regexp.Regexp)
		}
		// A copy, or the cache would keep the whole document.
		pattern = strings.Clone(pattern)
		compiled, _ := regexp.Compile(pattern)
		if isSmall(pattern) {
			r.machine.patterns.Add(pattern, compiled)
		}
		return compiled
	}
}

// isSmall counts instructions too, since a counted repetition makes a short pattern large.
func isSmall(pattern string) bool {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil || len(pattern) > maxCachedPatternSize {
		return false
	}
	program, err := syntax.Compile(parsed.Simplify())
	return err == nil && len(program.Inst) <= maxCachedPatternSize
}

func matches(source *node) func(r *Run, text, pattern string) truth {
	compile := patternOf(source)
	return func(r *Run, text, pattern string) truth {
		if !r.tryCharge(patternCost(uint64(len(text)), uint64(len(pattern)))) {
			return neither
		}
		compiled := compile(r, pattern)
		if compiled == nil {
			return neither
		}
		// Most texts lack even the start of a match, and that is much quicker to find.
		prefix, _ := compiled.LiteralPrefix()
		return truthOf(strings.Contains(text, prefix) && compiled.MatchString(text))
	}
}

func findAll(source *node) binaryShortcut {
	compile := patternOf(source)
	return func(r *Run, a, b Value) (Value, bool) {
		text, isText := a.text()
		pattern, patternIsText := b.text()
		if !isText || !patternIsText || !r.tryCharge(patternCost(uint64(len(text)), uint64(len(pattern)))) {
			return Value{}, false
		}
		compiled := compile(r, pattern)
		if compiled == nil {
			return Value{}, true
		}
		return textList(compiled.FindAllString(text, -1)), true
	}
}
