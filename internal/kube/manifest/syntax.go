package manifest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	kubectlyaml "go.yaml.in/yaml/v2"
)

// yamlSyntax parses text as kubectl does, but builds no value, and so expands no alias.
func yamlSyntax(text []byte) error {
	return kubectlyaml.Unmarshal(text, &discard{})
}

type discard struct{}

func (*discard) UnmarshalYAML(func(any) error) error { return nil }

var (
	// Messages with a line are fixed phrases. So are those for a document's first line, which have none.
	fixedPhrase = regexp.MustCompile(`^yaml: (?:line (\d+): (.*)|((?:found|did not find|could not find|mapping|block sequence|control characters) .*))$`)
	// The grammar counts lines from 0, where the scanner counts from 1.
	grammarPhrase = regexp.MustCompile(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// rewordings replace the parser's other messages, which may quote a Secret's value.
var rewordings = []struct{ phrase, message string }{
	{"unknown anchor", `an alias names no anchor; put a value that starts with "*" in quotes`},
	{"map key", `a key is not a string; put a value that starts with "{" or "[" in quotes`},
	{"cannot decode", "a value does not fit its tag"},
	{"!!binary", "a !!binary value is not base64"},
	{"excessive aliasing", "the document expands too many aliases"},
	{"map merge", `"<<" needs a map or a list of maps`},
	{"unsupported value", "JSON has no .inf or .nan; put the value in quotes"},
}

func syntaxError(text source, err error) *Error {
	if strings.Contains(err.Error(), "exceeded max depth") {
		return &Error{Line: text.line, Message: tooDeep}
	}
	language := "invalid YAML"
	if bytes.HasPrefix(bytes.TrimSpace(text.text), []byte("{")) {
		language = "invalid JSON or YAML"
	}
	if match := fixedPhrase.FindStringSubmatch(err.Error()); match != nil {
		offset, _ := strconv.Atoi(match[1]) // No line means the first.
		if !grammarPhrase.MatchString(match[2]) {
			offset = max(offset-1, 0)
		}
		lastLine := bytes.Count(bytes.TrimRight(text.text, " \t\r\n"), []byte("\n"))
		offset = min(offset, lastLine)
		return &Error{Line: text.line + offset, Message: language + ": " + match[2] + match[3] + likelyCause(text.text, offset)}
	}
	for _, rewording := range rewordings {
		if strings.Contains(err.Error(), rewording.phrase) {
			return &Error{Line: text.line + aliasOffset(text.text, err), Message: language + ": " + rewording.message}
		}
	}
	return &Error{Line: text.line, Message: language}
}

// commonMistakes are the usual causes of a syntax error that the parser's own words do not reveal.
var commonMistakes = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^ *\t`), "; indent with spaces, not tabs"},
	{regexp.MustCompile("^```"), "; remove the Markdown fence"},
}

// likelyCause looks at the line that is offset lines into the text.
func likelyCause(text []byte, offset int) string {
	for range offset {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	line, _, _ := bytes.Cut(text, []byte("\n"))
	for _, mistake := range commonMistakes {
		if mistake.line.Match(line) {
			return mistake.hint
		}
	}
	return ""
}

// aliasOffset returns how many lines come before the alias that err names, or 0.
func aliasOffset(text []byte, err error) int {
	quoted, isAlias := strings.CutPrefix(err.Error(), "yaml: unknown anchor '")
	name, _, _ := strings.Cut(quoted, "'")
	if before, _, found := bytes.Cut(text, []byte("*"+name)); isAlias && found {
		return bytes.Count(before, []byte("\n"))
	}
	return 0
}
