package gatekeeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// assertion counts the violations whose message has a match of a regular expression.
type assertion struct {
	Violations violationCount `json:"violations"`
	Message    *pattern       `json:"message"`
}

// pattern decodes itself, so that a mistake in it is reported in the words of package regexp.
type pattern struct{ regexp.Regexp }

func (p *pattern) UnmarshalJSON(text []byte) error {
	if text[0] != '"' {
		return errors.New("must be a string (put it in quotes)")
	}
	return json.Unmarshal(text, &p.Regexp)
}

// violationCount is at least one, unless it is exact.
type violationCount struct {
	exact bool
	count int
}

// UnmarshalJSON takes booleans too, which is what YAML makes of an unquoted yes or no.
func (c *violationCount) UnmarshalJSON(text []byte) error {
	switch count, err := strconv.Atoi(string(text)); {
	case err == nil && count >= 0:
		*c = violationCount{true, count}
	case string(text) == `"no"` || string(text) == "false":
		*c = violationCount{exact: true}
	case string(text) != `"yes"` && string(text) != "true" && string(text) != "null":
		return errors.New("must be yes, no, or a whole number that is not negative")
	}
	return nil
}

// failure is empty if the assertion holds.
func (a assertion) failure(messages []string) string {
	got := 0
	for _, message := range messages {
		if a.Message == nil || a.Message.MatchString(message) {
			got++
		}
	}
	want, counted := "at least 1", "violations"
	if a.Violations.exact {
		want = strconv.Itoa(a.Violations.count)
	}
	if a.Message != nil {
		counted = fmt.Sprintf("violations that match %q", a.Message)
	}
	if a.Violations.exact && got == a.Violations.count || !a.Violations.exact && got > 0 {
		return ""
	}
	return fmt.Sprintf("%s: got %d, want %s", counted, got, want)
}
