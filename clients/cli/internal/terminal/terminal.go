// Package terminal colours output that a person is looking at.
package terminal

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Is reports whether output goes to a terminal that understands escape sequences.
func Is(output io.Writer) bool {
	file, isFile := output.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Palette colours text. The zero Palette leaves it plain.
type Palette struct{ enabled bool }

// PaletteFor colours only on a terminal, and only while NO_COLOR is unset or empty.
func PaletteFor(output io.Writer) Palette {
	return Palette{enabled: Is(output) && os.Getenv("NO_COLOR") == ""}
}

// Bad is for denials and errors.
func (p Palette) Bad(text string) string { return p.paint("31", text) }

// Good is for what passed.
func (p Palette) Good(text string) string { return p.paint("32", text) }

// Caution is for warnings and unknowns.
func (p Palette) Caution(text string) string { return p.paint("33", text) }

// Strong is for headings.
func (p Palette) Strong(text string) string { return p.paint("1", text) }

// Faint is for detail.
func (p Palette) Faint(text string) string { return p.paint("2", text) }

func (p Palette) paint(code, text string) string {
	if !p.enabled || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}
