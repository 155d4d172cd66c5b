package review

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-policy/gavel/internal/jsondoc"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// maxEntries bounds all that lies outside the objects, such as a user's groups, since an entry
	// of three bytes takes many times that in memory.
	maxEntries = 10_000
	// maxKeys bounds the search for a repeated key.
	maxKeys = 256
)

// The server finds repeated keys inside the objects. Looking twice would double the cost of a scan.
var decoderOptions = jsontext.AllowDuplicateNames(true)

// reader walks JSON in place. After the first error every method gives a zero value.
type reader struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
	// names holds the keys seen so far in each open object.
	names   [][]byte
	entries int
	err     error
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func newReader(body []byte) *reader {
	r := readers.Get().(*reader)
	r.input = *bytes.NewBuffer(body)
	r.decoder.Reset(&r.input, decoderOptions)
	return r
}

// release drops the references to the body, which may be large.
func (r *reader) release() {
	r.input, r.entries, r.err = bytes.Buffer{}, 0, nil
	clear(r.names[:cap(r.names)])
	r.decoder.Reset(&r.input)
	readers.Put(r)
}

// fail records err, if there is one and it is the first.
func (r *reader) fail(err error) {
	if err == nil || r.err != nil {
		return
	}
	r.err = err
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		r.err = fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
		if strings.Count(string(syntax.JSONPointer), "/") > jsondoc.MaxDepth {
			r.err = jsondoc.ErrTooDeep
		}
	} else if errors.Is(err, io.EOF) {
		r.err = errors.New("the review is empty")
	}
}

// finish returns the first error, having checked that nothing follows the review.
func (r *reader) finish() error {
	if r.err == nil {
		if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
			return errors.New("text follows the review")
		}
	}
	return r.err
}

// value returns the next value's text, or null after an error.
func (r *reader) value() jsontext.Value {
	if r.err == nil {
		raw, err := r.decoder.ReadValue()
		if err == nil {
			return raw
		}
		r.fail(err)
	}
	return jsontext.Value("null")
}

func (r *reader) skip() { r.value() }

// null consumes the next value if it is null, which everywhere means the same as absent.
func (r *reader) null() bool {
	if r.err == nil && r.decoder.PeekKind() != 'n' {
		return false
	}
	r.skip()
	return true
}

// expect returns the next value if it is of the wanted kind, and nil otherwise.
func (r *reader) expect(kind jsontext.Kind, field, wanted string) jsontext.Value {
	raw := r.value()
	if raw.Kind() == kind {
		return raw
	}
	if raw.Kind() != 'n' {
		r.fail(fmt.Errorf("%s: expected %s", field, wanted))
	}
	return nil
}

func (r *reader) text(field string) string { return string(r.unquoted(field)) }

func (r *reader) unquoted(field string) []byte {
	raw := r.expect('"', field, "a string")
	if raw == nil {
		return nil
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // The decoder has checked it.
	return text
}

func (r *reader) boolean(field string) bool {
	if r.decoder.PeekKind() == 'f' {
		r.skip()
		return false
	}
	return r.expect('t', field, "true or false") != nil
}

func (r *reader) object(field string) *gavelv1.Object {
	if raw := r.expect('{', field, "an object"); raw != nil {
		return gavelv1.JSONObject(string(raw))
	}
	return nil
}

func (r *reader) texts(field string) (texts []string) {
	if !r.open('[', field, "a list") {
		return nil
	}
	for r.more(']') {
		texts = append(texts, r.text(field))
	}
	return texts
}

// members yields an object's keys. The loop's body must consume each key's value.
func (r *reader) members(field string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !r.open('{', field, "an object") {
			return
		}
		first := len(r.names)
		for r.more('}') {
			name := r.unquoted(field)
			if slices.ContainsFunc(r.names[first:], func(seen []byte) bool { return bytes.Equal(seen, name) }) {
				r.fail(fmt.Errorf("%s: the key %.64q is repeated", field, name))
			}
			if r.names = append(r.names, name); len(r.names)-first > maxKeys {
				r.fail(fmt.Errorf("%s: more than %d keys", field, maxKeys))
			}
			if !yield(name) {
				break
			}
		}
		r.names = r.names[:first]
	}
}

func (r *reader) open(kind jsontext.Kind, field, wanted string) bool {
	if r.err != nil || r.decoder.PeekKind() != kind {
		r.expect(kind, field, wanted)
		return false
	}
	_, err := r.decoder.ReadToken()
	r.fail(err)
	return r.err == nil
}

// more reports whether the open container has another entry, and closes it if not.
func (r *reader) more(closer jsontext.Kind) bool {
	if r.entries++; r.entries > maxEntries {
		r.fail(fmt.Errorf("the review has more than %d fields and groups outside its objects", maxEntries))
	}
	if r.err == nil && r.decoder.PeekKind() == closer {
		_, err := r.decoder.ReadToken()
		r.fail(err)
		return false
	}
	return r.err == nil
}
