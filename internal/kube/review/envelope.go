package review

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// maxEntries bounds all that lies outside the objects, such as a user's groups, since an entry
// of three bytes takes many times that in memory.
const maxEntries = 10_000

var errTooManyEntries = fmt.Errorf("the review has more than %d fields and groups outside its objects", maxEntries)

// envelope is a review in which each of the request's objects is left empty, and kept beside it as text.
type envelope struct {
	root                       jsondoc.Value
	object, oldObject, options string
}

// openEnvelope does not parse the objects, because the server does.
func openEnvelope(text string) (*envelope, error) {
	e := new(envelope)
	rest, err := e.cutObjects(text)
	if errors.Is(err, errTooManyEntries) || errors.Is(err, jsondoc.ErrTooDeep) {
		return nil, err
	}
	// gRPC would refuse to send what is not UTF-8, and that would pass for an outage.
	if err != nil || !utf8.ValidString(text) {
		return nil, explain(text, err)
	}
	document, err := jsondoc.Parse(rest)
	if err != nil {
		return nil, explain(text, err)
	}
	e.root = document.Root()
	return e, nil
}

// cutObjects returns the text without the objects' members. Of a text that is not JSON it may
// cut the wrong parts, but then one of them, or the rest, does not parse.
func (e *envelope) cutObjects(text string) (string, error) {
	const usualBytes = 1 << 10
	var rest strings.Builder
	rest.Grow(usualBytes)
	// keys has the last string at each of the first two depths. Before a brace, that is a key.
	var keys [2]string
	var depth, entries, copied int
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			start := i
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			if i < len(text) && 0 < depth && depth <= len(keys) {
				keys[depth-1] = unquote(text[start : i+1])
			}
		case ',':
			entries++
		case '}', ']':
			depth--
		case '{', '[':
			var object *string
			if depth == len(keys) && text[i] == '{' && keys[0] == "request" {
				object = e.objectNamed(keys[1])
			}
			if object == nil {
				depth, entries = depth+1, entries+1
				break
			}
			length, err := jsondoc.ObjectLength(text[i:])
			if err != nil {
				return "", err
			}
			rest.WriteString(text[copied : i+1])
			*object = text[i : i+length]
			i += length - 1
			copied = i
		}
		if depth > jsondoc.MaxDepth {
			return "", jsondoc.ErrTooDeep
		}
		if entries > maxEntries {
			return "", errTooManyEntries
		}
	}
	rest.WriteString(text[copied:])
	return rest.String(), nil
}

func (e *envelope) objectNamed(key string) *string {
	switch key {
	case "object":
		return &e.object
	case "oldObject":
		return &e.oldObject
	case "options":
		return &e.options
	default:
		return nil
	}
}

func unquote(quoted string) string {
	if !strings.Contains(quoted, `\`) {
		return strings.Trim(quoted, `"`)
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // Parsing the rest reports a bad key.
	return string(text)
}

// explain has the library place a mistake of syntax in the whole text. Failing that, it returns cause.
func explain(text string, cause error) error {
	// Remembering the keys of a large object would take many times its size.
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true))
	err := decoder.SkipValue()
	if syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err); isSyntax {
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	if err != nil {
		return errors.New("the review is empty")
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("text follows the review")
	}
	if syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](cause); isSyntax && errors.Is(syntax.Err, jsontext.ErrDuplicateName) {
		return fmt.Errorf("the key %.64q is repeated", syntax.JSONPointer.LastToken())
	}
	return cause
}
