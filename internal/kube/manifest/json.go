package manifest

import (
	"bytes"
	"encoding/json"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func parseJSON(text source) (parsed, *Error) {
	content, mistake := outlineJSON(text)
	if mistake != nil {
		return parsed{}, mistake
	}
	return content, content.decode(text.text)
}

// decode takes well-formed JSON, so only a number can be at fault.
func (p *parsed) decode(data []byte) *Error {
	if err := utiljson.Unmarshal(data, &p.value); err != nil {
		return &Error{Line: p.outline.line, Message: "a number is out of range"}
	}
	return nil
}

func outlineJSON(text source) (parsed, *Error) {
	scan := jsonScanner{rest: text.text, line: text.line}
	root, ok := scan.value(1)
	if !ok {
		return parsed{}, &Error{Line: scan.line, Message: tooDeep}
	}
	return parsed{outline: &root}, nil
}

// jsonScanner walks JSON that is known to be well-formed.
type jsonScanner struct {
	rest []byte
	line int
}

// value fails when the value nests too deeply.
func (s *jsonScanner) value(depth int) (outline, bool) {
	opening := s.peek()
	node := outline{line: s.line, isList: opening == '['}
	switch {
	case opening == '"':
		s.quoted()
		return node, true
	case opening != '{' && opening != '[':
		s.rest = s.rest[bytes.IndexAny(s.rest, ",]}\n"):]
		return node, true
	case depth > MaxDepth:
		return node, false
	}
	s.rest = s.rest[1:]
	for next := s.peek(); next != '}' && next != ']'; next = s.peek() {
		line, key := s.line, ""
		if !node.isList {
			_ = json.Unmarshal(s.quoted(), &key) // A well-formed string always decodes.
		}
		child, ok := s.value(depth + 1)
		if !ok {
			return node, false
		}
		child.key, child.line = key, line
		node.children = append(node.children, child)
	}
	s.rest = s.rest[1:]
	if !node.isList {
		node.children = lastOfEachKey(node.children)
	}
	return node, true
}

// peek moves to the next value, key or closing bracket, and returns its first byte.
func (s *jsonScanner) peek() byte {
	for ; ; s.rest = s.rest[1:] {
		switch c := s.rest[0]; c {
		case '\n':
			s.line++
		case ' ', '\t', '\r', ',', ':':
		default:
			return c
		}
	}
}

func (s *jsonScanner) quoted() []byte {
	end := 1
	for ; s.rest[end] != '"'; end++ {
		if s.rest[end] == '\\' {
			end++
		}
	}
	text := s.rest[:end+1]
	s.rest = s.rest[end+1:]
	return text
}
