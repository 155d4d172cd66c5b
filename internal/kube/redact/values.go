package redact

import (
	"encoding/base64"
	"iter"
	"strconv"
	"strings"
)

const (
	// A text that shares a run of this many bytes with a value loses the run, so that a value that a
	// message cuts short, splits or quotes is still found.
	runBytes = 8
	// A value shorter than this is found only as a whole word, since "a" is part of most messages.
	wordBytes = 4
)

// redactedValues holds values in each spelling that a copy may have.
type redactedValues struct{ spellings []string }

func (v *redactedValues) add(value string) {
	forms := []string{value}
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil {
		forms = append(forms, string(decoded))
	}
	for _, form := range forms {
		v.spellings = append(v.spellings, form, strings.TrimSpace(form), base64.StdEncoding.EncodeToString([]byte(form)))
		if quoted := strconv.Quote(form); len(quoted) != len(form)+2 {
			v.spellings = append(v.spellings, quoted[1:len(quoted)-1])
		}
		// Inside a longer encoded text, as in "user:password", the value may start at any of three offsets.
		for offset := 1; offset < 3 && len(form) >= runBytes; offset++ {
			v.spellings = append(v.spellings, base64.StdEncoding.EncodeToString([]byte(form[offset:])))
		}
	}
}

// scrub goes over the texts twice: to learn which runs of the values they have, and to take those out.
func (v *redactedValues) scrub(eachText func(edit func(string) string)) {
	if len(v.spellings) == 0 {
		return
	}
	var texts []string
	eachText(func(text string) string {
		texts = append(texts, text)
		return text
	})
	if len(texts) > 0 {
		eachText(v.scrubberFor(texts).scrub)
	}
}

// run is up to runBytes bytes of text, without regard to the case of ASCII letters.
type run struct {
	bytes  uint64
	length int
}

// runs yields each run of a length, with its offset.
func runs(text string, length int) iter.Seq2[int, run] {
	return func(yield func(int, run) bool) {
		window, mask := uint64(0), ^uint64(0)>>(64-8*length)
		for i := range len(text) {
			letter := text[i]
			if 'A' <= letter && letter <= 'Z' {
				letter += 'a' - 'A'
			}
			window = (window<<8 | uint64(letter)) & mask
			if i+1 >= length && !yield(i+1-length, run{window, length}) {
				return
			}
		}
	}
}

// scrubber takes copies of redacted values out of texts, in time linear in both.
type scrubber struct {
	runs map[run]bool
	// lengths says which lengths the runs have.
	lengths [runBytes + 1]bool
}

// scrubberFor keeps only the runs that the texts have, since Secrets are often far larger than they are.
func (v *redactedValues) scrubberFor(texts []string) *scrubber {
	const filterBits = 20
	slot := func(r run) uint64 { return r.bytes * 0x9E3779B97F4A7C15 >> (64 - filterBits) }
	inTexts := make([]uint64, 1<<filterBits/64)
	for _, text := range texts {
		for _, r := range runs(text, runBytes) {
			inTexts[slot(r)/64] |= 1 << (slot(r) % 64)
		}
	}
	s := &scrubber{runs: map[run]bool{}}
	for _, spelling := range v.spellings {
		if strings.TrimSpace(spelling) == "" {
			continue
		}
		for _, r := range runs(spelling, min(len(spelling), runBytes)) {
			if r.length < runBytes || inTexts[slot(r)/64]&(1<<(slot(r)%64)) != 0 {
				s.runs[r], s.lengths[r.length] = true, true
			}
		}
	}
	return s
}

func (s *scrubber) scrub(text string) string {
	if text == Placeholder {
		return text
	}
	var covered []bool
	for length, used := range s.lengths {
		if !used {
			continue
		}
		for at, r := range runs(text, length) {
			if !s.runs[r] || length < wordBytes && (inWord(text, at-1) || inWord(text, at+length)) {
				continue
			}
			if covered == nil {
				covered = make([]bool, len(text))
			}
			for i := range length {
				covered[at+i] = true
			}
		}
	}
	if covered == nil {
		return text
	}
	var scrubbed strings.Builder
	for i, gone := range covered {
		if !gone {
			scrubbed.WriteByte(text[i])
		} else if i == 0 || !covered[i-1] {
			scrubbed.WriteString(Placeholder)
		}
	}
	return strings.ToValidUTF8(scrubbed.String(), "")
}

func inWord(text string, at int) bool {
	if at < 0 || at >= len(text) {
		return false
	}
	letter := text[at]
	return letter >= 0x80 || '0' <= letter && letter <= '9' || 'a' <= letter|0x20 && letter|0x20 <= 'z'
}
