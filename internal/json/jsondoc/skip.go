package jsondoc

import "io"

// Eight bytes are read as one number, so that a few operations test them all.
const (
	ones     = 0x0101010101010101
	highBits = 0x8080808080808080
)

func eightBytes(text string, i int) uint64 {
	b := text[i : i+8]
	return uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
		uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
}

// where has a 1 in each byte in which the word has c, and a 0 in the others.
func where(word uint64, c byte) uint64 {
	differs := word ^ uint64(c)*ones
	return (^(differs&^highBits + ^uint64(highBits) | differs) & highBits) >> 7
}

// ObjectLength finds the end of the object that a text starts with, several times as fast as Parse.
// It follows only strings and braces, so the object is valid only if it then parses.
func ObjectLength(text string) (int, error) {
	var depth int
	var quoted uint64 // 1 inside a string, else 0.
	for i := 0; i < len(text); {
		if i+8 <= len(text) {
			word := eightBytes(text, i)
			// Multiplying by ones gives each byte the sum of itself and those before it.
			inStrings := (where(word, '"') + quoted) * ones & ones
			opened, closed := int(where(word, '{')&^inStrings*ones>>56), int(where(word, '}')&^inStrings*ones>>56)
			if where(word, '\\') == 0 && closed < depth && depth+opened <= MaxDepth {
				i, depth, quoted = i+8, depth+opened-closed, inStrings>>56
				continue
			}
		}
		for end := min(i+8, len(text)); i < end; i++ {
			switch c := text[i]; {
			case c == '\\':
				i++
			case c == '"':
				quoted ^= 1
			case quoted == 1:
			case c == '{':
				if depth++; depth > MaxDepth {
					return 0, ErrTooDeep
				}
			case c == '}':
				if depth--; depth == 0 {
					return i + 1, nil
				}
			}
		}
	}
	return 0, io.ErrUnexpectedEOF
}
