package mutation

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestParseLocation(t *testing.T) {
	for text, want := range map[string]string{
		"spec.containers[name:*].image":       "spec.containers[name: *].image",
		" spec .\tports [ port : 080 ]\n.a ":  "spec.ports[port: 80].a",
		`a[b: "80"]`:                          `a[b: "80"]`,
		`a[b: '*']`:                           `a[b: "*"]`,
		`'a'."b.c/d".'it\'s'."\\".-x_1.""`:    `a."b.c/d"."it's"."\\".-x_1.""`,
		"":                                    "expected a name at the end",
		"a.":                                  "expected a name at the end",
		"a..b":                                "at character 3, expected a name",
		"a.1b":                                "at character 3, expected quotes",
		"a[b: 1c]":                            "at character 6, expected quotes",
		"a/b":                                 `at character 2, expected "."`,
		"a b":                                 `at character 3, expected "."`,
		"a[0]":                                "at character 3, expected quotes",
		"a[*]":                                "at character 3, expected a name",
		"a[b]":                                `at character 4, expected ":"`,
		"a[b: c":                              `expected "]" at the end`,
		"a[b: c][d: e]":                       `at character 8, expected "."`,
		"[b: c]":                              "at character 1, expected a name",
		`a."b\"`:                              "expected a closing quote",
		"a[b: 99999999999999999999999999999]": "at character 6, expected an integer",
	} {
		parsed, err := parseLocation(text)
		if err == nil && parsed.String() != want || err != nil && (!strings.Contains(want, "expected") || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%q gives %s and %v, want %s", text, parsed, err, want)
		}
	}
}

func TestALocationThatParsesIsWrittenAsItself(t *testing.T) {
	random, tokens, parsedCount := rand.New(rand.NewPCG(1, 2)), []string{"a", "a", ".b", "7", ".", "[k:", "*]", "]", `"`, "'", `\`, " ", "é"}, 0
	for range 20_000 {
		var text strings.Builder
		for range 1 + random.IntN(7) {
			text.WriteString(tokens[random.IntN(len(tokens))])
		}
		if parsed, err := parseLocation(text.String()); err == nil {
			parsedCount++
			if again, err := parseLocation(parsed.String()); err != nil || !slices.EqualFunc(parsed, again, step.equal) {
				t.Fatalf("%q is written as %s, which gives %s and %v", text.String(), parsed, again, err)
			}
		}
	}
	if parsedCount < 500 {
		t.Errorf("only %d locations parsed", parsedCount)
	}
}
