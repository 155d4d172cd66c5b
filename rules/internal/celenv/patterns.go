package celenv

import (
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// pattern is a regular expression that has been paid for.
type pattern struct {
	*regexp.Regexp
	// perByte is the cost of a search, in which every instruction may be live at every byte.
	perByte float64
}

func takesPattern(function string) bool {
	return function == "matches" || function == "find" || function == "findAll"
}

// foldsWideRanges matches a pattern that may ignore case in a range past ASCII, which is parsed letter by letter.
var foldsWideRanges = regexp.MustCompile(`(?s)\(\?[a-zA-Z-]*i.*-(\\x\{|[^\x00-\x7f])`)

// patternCost is what parsing and compiling take. It parses only a pattern that costs less than most to parse.
func patternCost(source string, most float64) (cost, instructions float64, err error) {
	const perUnicodeClass, perFoldedRange = 200, 5000
	cost = float64(len(source) + perUnicodeClass*(strings.Count(source, `\p`)+strings.Count(source, `\P`)))
	if cost <= most && foldsWideRanges.MatchString(source) {
		cost += perFoldedRange * float64(strings.Count(source, "-"))
	}
	if cost > most {
		return cost, 0, nil
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return cost, 0, err
	}
	instructions, ranges := expand(parsed)
	return cost + 2*instructions + ranges*toProcess, instructions, nil
}

// expand counts the instructions and the bounds of character ranges in a pattern, with its repeats written out.
func expand(node *syntax.Regexp) (instructions, ranges float64) {
	if instructions = 1; node.Op == syntax.OpLiteral {
		instructions = float64(len(node.Rune))
	} else {
		ranges = float64(len(node.Rune))
	}
	for _, part := range node.Sub {
		more, moreRanges := expand(part)
		instructions, ranges = instructions+more, ranges+moreRanges
	}
	times := float64(max(1, node.Min, node.Max))
	return instructions * times, ranges * times
}

// pattern compiles a pattern once for each budget. Keeping it with the rule would outweigh the rule.
func (m *Meter) pattern(source string) (*pattern, error) {
	m.pay(float64(len(source)) * ToHold)
	if known := m.patterns[source]; known != nil {
		return known, nil
	}
	cost, instructions, err := patternCost(source, m.left)
	if m.pay(cost); err != nil {
		return nil, err
	}
	compiled, err := regexp.Compile(source)
	if err != nil {
		return nil, err
	}
	if m.patterns == nil {
		m.patterns = map[string]*pattern{}
	}
	// Each live instruction carries a copy of the groups.
	m.patterns[source] = &pattern{compiled, instructions * float64(1+compiled.NumSubexp()/16) * ToHold}
	return m.patterns[source], nil
}

// search stands in for matches, find and findAll. It returns nil for arguments that those refuse.
func (m *Meter) search(function string, args []ref.Val) ref.Val {
	text, isText := args[0].(types.String)
	source, isPattern := args[1].(types.String)
	most, isCount := types.IntNegOne, true
	if len(args) > 2 {
		most, isCount = args[2].(types.Int)
	}
	if !isText || !isPattern || !isCount {
		return nil
	}
	compiled, err := m.pattern(string(source))
	if err != nil && function == "matches" {
		return types.WrapErr(err)
	} else if err != nil {
		return types.NewErr("Illegal regex: %v", err)
	}
	once := 1 + float64(len(text))*compiled.perByte
	switch m.pay(once); function {
	case "matches":
		return types.Bool(compiled.MatchString(string(text)))
	case "find":
		return types.String(compiled.FindString(string(text)))
	}
	// The search for each match may read all the rest, so it stops at the first that cannot be paid for.
	if unaffordable := types.Int(min(m.left/once, float64(len(text)))) + 1; most < 0 || most > unaffordable {
		most = unaffordable
	}
	found := compiled.FindAllString(string(text), int(most))
	m.pay(float64(len(found)) * once)
	return types.NewStringList(types.DefaultTypeAdapter, found)
}

// extensionSearch is the price of cel-go's regex functions. They compile the pattern each time, and cannot be told
// to stop, so there may be a match at every byte, and each search may read all the rest.
func (m *Meter) extensionSearch(function string, args []ref.Val) float64 {
	source, bytes := textOf(args[1]), m.size(args[0])
	cost, instructions, _ := patternCost(source, m.left) // The call reports a mistake.
	once := 1 + bytes*instructions*float64(1+strings.Count(source, "(")/16)*ToHold
	if function == "regex.extract" {
		return cost + once
	}
	return cost + (bytes+1)*(once+m.size(args[2:]...)*toProcess)
}
