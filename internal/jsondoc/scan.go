package jsondoc

import (
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// refused takes the place of an offset when the text is not JSON, or is past a limit.
const refused = -1

// scanner finds the structure of a text. It is written out because parsing through jsontext's token
// interface took a third of a decision's time. That library still checks every string that is not
// plain ASCII and every number that is not a plain integer, and words the errors.
//
// Its methods take the offset of what they read, and return the offset after it.
type scanner struct {
	text string
	// nodes has room for every value, and so never grows. The children of closed containers fill it
	// from the front. Those of open containers, and at last the root, are stacked from the back.
	nodes        []node
	closed, open int
	unescaped    []byte
	// unchecked lists the objects that may repeat a key, or that need sorting.
	unchecked []span
	// limit says why valid JSON was refused.
	limit error
}

// at gives 0, which JSON allows nowhere, past the end.
func (s *scanner) at(i int) byte {
	if uint(i) < uint(len(s.text)) {
		return s.text[i]
	}
	return 0
}

func (s *scanner) skipSpace(i int) int {
	for c := s.at(i); c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r'); c = s.at(i) {
		i++
	}
	return i
}

// value stacks one node.
func (s *scanner) value(i int, key span, depth int) int {
	i = s.skipSpace(i)
	var kind Kind
	var body span
	switch s.at(i) {
	case '"':
		kind = String
		body, i = s.string(i)
	case '{':
		kind = Object
		body, i = s.container(i, '}', depth)
	case '[':
		kind = Array
		body, i = s.container(i, ']', depth)
	case 't':
		kind, body, i = Bool, spanOfBits(1), s.word(i, "true")
	case 'f':
		kind, i = Bool, s.word(i, "false")
	case 'n':
		kind, i = Null, s.word(i, "null")
	default:
		kind, body, i = s.number(i)
	}
	s.open--
	s.nodes[s.open] = node{kind, key, body}
	return i
}

func (s *scanner) word(i int, word string) int {
	if !strings.HasPrefix(s.text[i:], word) {
		return refused
	}
	return i + len(word)
}

func (s *scanner) container(i int, closer byte, depth int) (children span, end int) {
	if depth >= MaxDepth {
		s.limit = ErrTooDeep
		return span{}, refused
	}
	outer := s.open
	var keys keyFilter
	i = s.skipSpace(i + 1)
	for more := s.at(i) != closer; more; {
		var key span
		if closer == '}' {
			if key, i = s.key(i); i == refused {
				return span{}, refused
			}
			keys.add(s.text, key)
		}
		if i = s.skipSpace(s.value(i, key, depth+1)); s.at(i) == ',' {
			i++
		} else {
			more = false
		}
	}
	if s.at(i) != closer {
		return span{}, refused
	}
	children = s.unstack(outer)
	if keys.mayRepeat || closer == '}' && children.end-children.start > linearSearchLimit {
		s.unchecked = append(s.unchecked, children)
	}
	return children, i + 1
}

// unstack moves to the front, in the order of the text, what was stacked since open stood at outer.
func (s *scanner) unstack(outer int) span {
	stacked, start := s.nodes[s.open:outer], s.closed
	slices.Reverse(stacked)
	s.closed, s.open = start+copy(s.nodes[start:], stacked), outer
	return span{uint32(start), uint32(s.closed)}
}

// key reads a member's name and the colon after it.
func (s *scanner) key(i int) (key span, end int) {
	if i = s.skipSpace(i); s.at(i) != '"' {
		return span{}, refused
	}
	key, i = s.string(i)
	if i = s.skipSpace(i); s.at(i) != ':' {
		return span{}, refused
	}
	return key, i + 1
}

// keyFilter shows, for most objects, that no key repeats, without comparing any.
type keyFilter struct {
	seen      uint64
	mayRepeat bool
}

func (f *keyFilter) add(text string, key span) {
	if int(key.start) >= len(text) {
		f.mayRepeat = true
		return
	}
	// An empty key is hashed by its quotes.
	bit := uint64(1) << ((7*(key.end-key.start) + 3*uint32(text[key.start]) + uint32(text[key.end-1])) % 64)
	f.mayRepeat, f.seen = f.mayRepeat || f.seen&bit != 0, f.seen|bit
}

// string locates a string's content, and copies it only if it is not plain ASCII.
func (s *scanner) string(quote int) (content span, end int) {
	i := s.skipPlain(quote + 1)
	if s.at(i) == '"' {
		return span{uint32(quote + 1), uint32(i)}, i + 1
	}
	for ; i < len(s.text) && s.text[i] != '"'; i = s.skipPlain(i + 1) {
		if s.text[i] == '\\' {
			i++
		}
	}
	if i >= len(s.text) {
		return span{}, refused
	}
	start := len(s.text) + len(s.unescaped)
	var err error
	if s.unescaped, err = jsontext.AppendUnquote(s.unescaped, s.text[quote:i+1]); err != nil {
		return span{}, refused
	}
	return span{uint32(start), uint32(len(s.text) + len(s.unescaped))}, i + 1
}

// skipPlain stops at a quote, a backslash, a control character or a byte outside ASCII.
func (s *scanner) skipPlain(i int) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for text := s.text; i+8 <= len(text); i += 8 {
		b := text[i : i+8]
		word := uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
			uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
		// Subtracting sets the high bit of the first byte that is too small. Later ones do not matter.
		if stops := (word | (word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)) & highBits; stops != 0 {
			return i + bits.TrailingZeros64(stops)/8
		}
	}
	for c := s.at(i); c >= ' ' && c < 0x80 && c != '"' && c != '\\'; c = s.at(i) {
		i++
	}
	return i
}

// number reads as Kubernetes does: an int64 where the text is one, else a float64.
func (s *scanner) number(start int) (kind Kind, body span, end int) {
	end = start
	for c := s.at(end); '0' <= c && c <= '9' || c == '-' || c == '+' || c == '.' || c|' ' == 'e'; c = s.at(end) {
		end++
	}
	text := s.text[start:end]
	integer, err := strconv.ParseInt(text, 10, 64)
	plain := err == nil && (len(text) == 1 || text[0] > '0')
	if !plain && !jsontext.Value(text).IsValid() {
		return Absent, span{}, refused
	}
	if err == nil {
		return Int, spanOfBits(uint64(integer)), end
	}
	float, err := strconv.ParseFloat(text, 64)
	if err != nil {
		s.limit = errOutOfRange
		return Absent, span{}, refused
	}
	return Float, spanOfBits(math.Float64bits(float)), end
}
