package manifest

import (
	"bytes"
	"fmt"
)

const (
	// MaxDocumentBytes limits a document, both as written and with its aliases expanded.
	MaxDocumentBytes = 32 << 20
	// MaxDepth limits how deeply a document's maps and lists nest.
	MaxDepth = 512
	// MaxValues limits the items and members of a document's lists and maps. Parsing one takes hundreds of bytes.
	MaxValues = 2_000_000

	// Aliases may add MaxDocumentBytes to all that is read, and aliasGrowth times its text.
	aliasGrowth = 4
	// minNodeBytes is what an expanded key or value counts at least, since small ones cost the most.
	minNodeBytes = 16
)

var (
	tooLarge       = fmt.Sprintf("the document is larger than the limit of %d MiB", MaxDocumentBytes>>20)
	tooDeep        = fmt.Sprintf("the document nests deeper than the limit of %d levels", MaxDepth)
	tooManyValues  = fmt.Sprintf("the document has more than the limit of %d million values", MaxValues/1_000_000)
	tooManyAliases = fmt.Sprintf("aliases expand the input past the limit of %d MiB plus %d times its size, so the rest of this file is not read",
		MaxDocumentBytes>>20, aliasGrowth)
)

// mostValues bounds a YAML document's values by its punctuation, since parsing it is what takes the memory.
func mostValues(text []byte) (count int) {
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			count++
		case ':', '-', '?':
			// Every kind of white space and line break starts with one of these bytes.
			if i+1 == len(text) || bytes.IndexByte([]byte(" \t\r\n\xc2\xe2"), text[i+1]) >= 0 {
				count++
			}
		}
	}
	return count
}

// aliasBudget is how many bytes aliases may still add. Documents share it, or many small ones could each expand to the limit.
type aliasBudget struct{ left int }

func newAliasBudget() *aliasBudget { return &aliasBudget{left: MaxDocumentBytes} }

// spend reports whether the aliases of a document may add that much.
func (b *aliasBudget) spend(text source, added int) bool {
	if b.left += aliasGrowth * len(text.text); added > b.left {
		return false
	}
	b.left -= added
	return true
}
