package mutation

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// A location leads from an object to what a mutator writes. It starts with a field, and no item follows an item.
type location []step

// A step goes to a map's field, or to a list's items.
type step struct {
	// name is the field's, or that of the items' key.
	name   string
	isItem bool
	// value is what the items have at their key. It is absent for "*".
	value jsondoc.Value
}

func (s step) isGlob() bool { return s.isItem && s.value.Kind() == jsondoc.Absent }

func (s step) equal(other step) bool {
	return s.name == other.name && s.isItem == other.isItem && s.value.Equal(other.value)
}

func (l location) last() step { return l[len(l)-1] }

func (l location) String() string {
	var text strings.Builder
	for i, s := range l {
		switch {
		case s.isGlob():
			fmt.Fprintf(&text, "[%s: *]", quoteIfNeeded(s.name))
		case s.isItem && s.value.Kind() == jsondoc.Int:
			fmt.Fprintf(&text, "[%s: %d]", quoteIfNeeded(s.name), s.value.Int())
		case s.isItem:
			fmt.Fprintf(&text, "[%s: %s]", quoteIfNeeded(s.name), quoteIfNeeded(s.value.Text()))
		case i > 0:
			text.WriteString("." + quoteIfNeeded(s.name))
		default:
			text.WriteString(quoteIfNeeded(s.name))
		}
	}
	return text.String()
}

const (
	digits      = "0123456789"
	nameLetters = digits + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"
)

var escapeQuoted = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func quoteIfNeeded(name string) string {
	if name != "" && strings.Trim(name, nameLetters) == "" && !strings.Contains(digits, name[:1]) {
		return name
	}
	return `"` + escapeQuoted.Replace(name) + `"`
}

// parseLocation reads text such as spec.containers[name: *].image.
func parseLocation(text string) (parsed location, _ error) {
	s := scanner{text: text, rest: text}
	for {
		name, err := s.name()
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, step{name: name})
		if s.take("[") {
			item, err := s.item()
			if err != nil {
				return nil, err
			}
			parsed = append(parsed, item)
		}
		if s.skipSpace(); s.rest == "" {
			return parsed, nil
		}
		if !s.take(".") {
			return nil, s.expected(`"." (a name with other characters than letters, digits, "_" and "-" needs quotes)`)
		}
	}
}

type scanner struct{ text, rest string }

func (s *scanner) skipSpace() { s.rest = strings.TrimLeft(s.rest, " \t\r\n") }

func (s *scanner) take(token string) (found bool) {
	s.skipSpace()
	s.rest, found = strings.CutPrefix(s.rest, token)
	return found
}

// peek returns the next run of the letters.
func (s *scanner) peek(letters string) string {
	s.skipSpace()
	return s.rest[:len(s.rest)-len(strings.TrimLeft(s.rest, letters))]
}

func (s *scanner) expected(what string) error {
	if s.rest == "" {
		return fmt.Errorf("expected %s at the end", what)
	}
	return fmt.Errorf("at character %d, expected %s", len(s.text)-len(s.rest)+1, what)
}

func (s *scanner) name() (string, error) {
	for _, quote := range []string{`"`, `'`} {
		if s.take(quote) {
			return s.quoted(quote[0])
		}
	}
	name := s.peek(nameLetters)
	switch {
	case name == "":
		return "", s.expected("a name")
	case s.peek(digits) != "":
		return "", s.expected("quotes around a name that starts with a digit")
	}
	s.rest = s.rest[len(name):]
	return name, nil
}

func (s *scanner) quoted(quote byte) (string, error) {
	var name strings.Builder
	for i := 0; i < len(s.rest); i++ {
		switch {
		case s.rest[i] == quote:
			s.rest = s.rest[i+1:]
			return name.String(), nil
		case s.rest[i] == '\\' && i+1 < len(s.rest):
			i++
		}
		name.WriteByte(s.rest[i])
	}
	s.rest = ""
	return "", s.expected("a closing quote")
}

// item reads what follows an opening bracket.
func (s *scanner) item() (item step, err error) {
	item.isItem = true
	if item.name, err = s.name(); err != nil {
		return item, err
	}
	if !s.take(":") {
		return item, s.expected(`":", as in [name: *]`)
	}
	if !s.take("*") {
		if item.value, err = s.keyValue(); err != nil {
			return item, err
		}
	}
	if !s.take("]") {
		return item, s.expected(`"]"`)
	}
	return item, nil
}

func (s *scanner) keyValue() (jsondoc.Value, error) {
	if number := s.peek(digits); number != "" && number == s.peek(nameLetters) {
		integer, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return jsondoc.Value{}, s.expected("an integer of at most 64 bits")
		}
		s.rest = s.rest[len(number):]
		return constant(strconv.FormatInt(integer, 10)), nil
	}
	name, err := s.name()
	return stringValue(name), err
}

// constant takes JSON that is known to be valid.
func constant(text string) jsondoc.Value {
	document, _ := jsondoc.Parse(text)
	return document.Root()
}

func stringValue(text string) jsondoc.Value { return constant(string(jsondoc.AppendString(nil, text))) }
