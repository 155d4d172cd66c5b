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

// commonMistakes are the usual causes of a syntax error that the parser's own words do not reveal. Each pattern
// sees the text up to the end of the line at which the parser stopped, which may be well past the cause.
var commonMistakes = []struct {
	text *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`(?m)^ *\t.*\z`), "; indent with spaces, not tabs"},
	{regexp.MustCompile("(?m)^```.*\\z"), "; remove the Markdown fence"},
	{regexp.MustCompile(`(?m)^ *(-|(- )?[\w./-]+:)?\x{a0}`), "; replace the no-break spaces (U+00A0) on or above this line with plain ones"},
	{regexp.MustCompile(`(?s)\A\s*(\{.*\s)?/[/*]`), "; JSON has no comments, so remove them"},
}

// likelyCause is for an error that is offset lines into the text.
func likelyCause(text []byte, offset int) string {
	rest := text
	for range offset + 1 {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	read := bytes.TrimSuffix(text[:len(text)-len(rest)], []byte("\n"))
	for _, mistake := range commonMistakes {
		if mistake.text.Match(read) {
			return mistake.hint
		}
	}
	return ""
}

// YAML takes a carriage return for the end of a line, but kubectl looks for "---" only after a line feed.
var bareCarriageReturn = regexp.MustCompile(`\r[^\r\n]`)

const carriageReturnsEndLines = "lines end in a carriage return alone, so kubectl would miss documents; save the file with LF or CRLF line endings"

// aliasOffset returns how many lines come before the alias that err names, or 0.
func aliasOffset(text []byte, err error) int {
	quoted, isAlias := strings.CutPrefix(err.Error(), "yaml: unknown anchor '")
	name, _, _ := strings.Cut(quoted, "'")
	if before, _, found := bytes.Cut(text, []byte("*"+name)); isAlias && found {
		return bytes.Count(before, []byte("\n"))
	}
	return 0
}
