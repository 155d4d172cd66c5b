package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

const separator = "---"

// source is the text of one document.
type source struct {
	text   []byte
	line   int
	isJSON bool
}

// splitter cuts a stream into documents: at "---" lines, and after each JSON object.
type splitter struct {
	input       *bufio.Reader
	line        int
	atLineStart bool
	// err is what ended the input. It is reported after the text before it.
	err error
}

func newSplitter(input io.Reader) *splitter {
	return &splitter{input: bufio.NewReader(input), line: 1, atLineStart: true}
}

// next returns a document, an *Error for one that it passed over, or the error that ended the input.
func (s *splitter) next() (source, error) {
	if s.err != nil {
		return source{}, s.err
	}
	if s.atSeparator() {
		if mistake := s.skipSeparator(); mistake != nil {
			return source{}, mistake
		}
	}
	document := source{line: s.line}
	var braces braceCounter
	for !s.atSeparator() && (!braces.mayEnd() || !s.atLineOpening("{")) {
		c, ok := s.readByte()
		if !ok {
			break
		}
		if len(document.text) <= MaxDocumentBytes {
			document.text = append(document.text, c)
		}
		if braces.closes(c) && (len(document.text) > MaxDocumentBytes || json.Valid(document.text)) {
			document.isJSON = true
			break
		}
	}
	switch {
	case s.err != nil && !errors.Is(s.err, io.EOF):
		return source{}, s.err
	case len(document.text) > MaxDocumentBytes:
		return source{}, &Error{Line: document.line, Message: tooLarge}
	case !document.isJSON && !s.atLineStart:
		// kubectl ends the last line, which shows in a block scalar.
		document.text = append(document.text, '\n')
	}
	return document, nil
}

func (s *splitter) readByte() (byte, bool) {
	if s.err != nil {
		return 0, false
	}
	c, err := s.input.ReadByte()
	if err != nil {
		s.err = err
		return 0, false
	}
	if s.atLineStart = c == '\n'; s.atLineStart {
		s.line++
	}
	return c, true
}

func (s *splitter) atSeparator() bool {
	return s.atLineOpening(separator)
}

func (s *splitter) atLineOpening(prefix string) bool {
	if !s.atLineStart {
		return false
	}
	ahead, _ := s.input.Peek(len(prefix)) // The decoder underneath repeats its error to the next read.
	return string(ahead) == prefix
}

func (s *splitter) skipSeparator() *Error {
	line := s.line
	var text []byte
	for c, ok := s.readByte(); ok && c != '\n'; c, ok = s.readByte() {
		if len(text) < MaxDocumentBytes {
			text = append(text, c)
		}
	}
	if bareCarriageReturn.Match(text) {
		return &Error{Line: line, Message: carriageReturnsEndLines}
	}
	if rest := bytes.TrimSpace(text[len(separator):]); len(rest) > 0 && rest[0] != '#' {
		return &Error{Line: line, Message: `only a comment may follow "---" on its line`}
	}
	return nil
}

// braceCounter finds the end of a document that opens with a brace.
type braceCounter struct {
	// first and last are bytes other than white space.
	first, last               byte
	depth                     int
	inString, escaped, closed bool
}

// closes reports whether c closes the opening brace.
func (b *braceCounter) closes(c byte) bool {
	switch c {
	case '\n':
		b.inString, b.escaped = false, false
		return false
	case ' ', '\t', '\r':
		return false
	}
	if b.first == 0 {
		b.first = c
	}
	b.last = c
	switch {
	case b.first != '{' || b.closed:
	case b.escaped:
		b.escaped = false
	case c == '"':
		b.inString = !b.inString
	case b.inString:
		b.escaped = c == '\\'
	case c == '{':
		b.depth++
	case c == '}':
		b.depth--
		b.closed = b.depth == 0
		return b.closed
	}
	return false
}

// mayEnd reports whether a brace here could only open another object, so that a broken one does not swallow the rest.
func (b *braceCounter) mayEnd() bool {
	return b.first == '{' && strings.IndexByte("[,:", b.last) < 0
}
