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

// value stacks one node, of which the key is already filled in.
func (s *scanner) value(i int, n node, depth int) int {
	switch i = s.skipSpace(i); s.at(i) {
	case '"':
		n.kind = String
		n.body, i = s.string(i)
	case '{':
		if n.kind = Object; s.at(i+1) == '}' && depth < MaxDepth {
			i += len("{}")
		} else {
			n.body, i = s.object(i, depth)
		}
	case '[':
		n.kind = Array
		n.body, i = s.array(i, depth)
	case 't':
		n.kind, n.body, i = Bool, spanOfBits(1), s.word(i, "true")
	case 'f':
		n.kind, i = Bool, s.word(i, "false")
	case 'n':
		n.kind, i = Null, s.word(i, "null")
	default:
		n.kind, n.body, i = s.number(i)
	}
	s.open--
	s.nodes[s.open] = n
	return i
}

func (s *scanner) word(i int, word string) int {
	if !strings.HasPrefix(s.text[i:], word) {
		return refused
	}
	return i + len(word)
}

func (s *scanner) array(i, depth int) (items span, end int) {
	if depth >= MaxDepth {
		s.limit = ErrTooDeep
		return span{}, refused
	}
	outer := s.open
	i = s.skipSpace(i + 1)
	for more := s.at(i) != ']'; more; {
		i = s.skipSpace(s.value(i, node{}, depth+1))
		if more = s.at(i) == ','; more {
			i++
		}
	}
	if s.at(i) != ']' {
		return span{}, refused
	}
	return s.unstack(outer), i + 1
}

func (s *scanner) object(i, depth int) (members span, end int) {
	if depth >= MaxDepth {
		s.limit = ErrTooDeep
		return span{}, refused
	}
	outer := s.open
	// Comparing tags shows, for most objects, that no key repeats. Bits of them rule out most comparisons.
	var tagBits uint64
	unchecked := false
	i = s.skipSpace(i + 1)
	for more := s.at(i) != '}'; more; {
		if s.at(i) != '"' {
			return span{}, refused
		}
		var n node
		if quote := s.skipPlain(i + 1); s.at(quote) == '"' {
			n.key, n.tag, i = span{uint32(i + 1), uint32(quote)}, tagOf(s.text[i+1:quote]), quote+1
		} else if n.key, i = s.unescape(i, quote); i != refused {
			n.tag = tagOf(s.unescaped[int(n.key.start)-len(s.text):])
		}
		if i = s.skipSpace(i); s.at(i) != ':' {
			return span{}, refused
		}
		bit := uint64(1) << (n.tag % 64)
		if earlier := s.nodes[s.open:outer]; len(earlier) >= linearSearchLimit || tagBits&bit != 0 && hasTag(earlier, n.tag) {
			unchecked = true
		}
		tagBits |= bit
		i = s.skipSpace(s.value(i+1, n, depth+1))
		if more = s.at(i) == ','; more {
			i = s.skipSpace(i + 1)
		}
	}
	if s.at(i) != '}' {
		return span{}, refused
	}
	if members = s.unstack(outer); unchecked {
		s.unchecked = append(s.unchecked, members)
	}
	return members, i + 1
}

func hasTag(members []node, tag uint16) bool {
	return slices.ContainsFunc(members, func(member node) bool { return member.tag == tag })
}

// unstack moves to the front, in the order of the text, what was stacked since open stood at outer.
func (s *scanner) unstack(outer int) span {
	stacked, start := s.nodes[s.open:outer], s.closed
	slices.Reverse(stacked)
	s.closed, s.open = start+copy(s.nodes[start:], stacked), outer
	return span{uint32(start), uint32(s.closed)}
}

// string locates a string's content, and copies it only if it is not plain ASCII.
func (s *scanner) string(quote int) (content span, end int) {
	i := s.skipPlain(quote + 1)
	if s.at(i) == '"' {
		return span{uint32(quote + 1), uint32(i)}, i + 1
	}
	return s.unescape(quote, i)
}

// unescape copies the string that opens at quote, and is plain up to i.
func (s *scanner) unescape(quote, i int) (content span, end int) {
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
	for text := s.text; i+8 <= len(text); i += 8 {
		word := eightBytes(text, i)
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
