// Package plaintext keeps users' text from acting on a terminal or breaking a line.
package plaintext

import (
	"strconv"
	"strings"
	"unicode"
)

// YAML allows a byteOrderMark only at the start of a file.
const byteOrderMark = 0xfeff

// Line spells out line breaks, escape sequences and direction overrides as Go escapes.
func Line(text string) string {
	// Nearly all text is printable ASCII, which needs no decoding.
	plain := 0
	for plain < len(text) && ' ' <= text[plain] && text[plain] < unicode.MaxASCII {
		plain++
	}
	if !strings.ContainsFunc(text[plain:], isActive) {
		return text
	}
	var line strings.Builder
	for _, r := range text {
		if isActive(r) {
			line.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			line.WriteRune(r)
		}
	}
	return line.String()
}

func isActive(r rune) bool {
	if r < unicode.MaxASCII {
		return r < ' '
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp, unicode.Cs, unicode.Noncharacter_Code_Point) ||
		r == unicode.ReplacementChar || r == byteOrderMark
}
