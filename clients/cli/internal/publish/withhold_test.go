package publish

import (
	"testing"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/expiry"
)

func TestOnlyAMessageThatMayQuoteALookupIsWithheld(t *testing.T) {
	p := plan{literals: literalsOf([][]byte{[]byte(`{"validations": [{"expression": "a &&\n  b\n"}, {"message": "ask us"}]}`)})}
	for name, test := range map[string]struct {
		code, message string
		shown         bool
	}{
		"a fixed message":                   {"", "ask us", true},
		"the default of a Rule":             {"", "failed expression: a && b", true},
		"the default of a policy":           {"", "failed expression: a &&\n  b", true},
		"the end of an exception":           {expiry.Code, `exception "e" expires at 2027-01-08T00:00:00Z`, true},
		"a computed message":                {"", "ask lab", false},
		"one that is worded as the default": {"", "failed expression: lab", false},
	} {
		finding := report.Finding{Code: test.code, Message: test.message, Reads: []report.Read{{Kind: pod, Outside: true}}}
		if got := p.messageFor("shop", &finding); (got == test.message) != test.shown {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
