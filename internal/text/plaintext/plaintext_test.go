package plaintext_test

import (
	"testing"

	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		`plain "é" \ 日本`:      `plain "é" \ 日本`,
		"a\nb\tc\x1b[31m\x7f": `a\nb\tc\x1b[31m\x7f`,
		"\u202eevil\u009b":    `\u202eevil\u009b`,
		"cut\xe6":             `cut\ufffd`,
	} {
		if got := plaintext.Line(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
