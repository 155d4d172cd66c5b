package manifest

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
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
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text.text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	walk := jsonWalker{decoder: decoder, text: text.text, line: text.line}
	root, mistake := walk.value()
	if mistake != nil {
		return parsed{}, mistake
	}
	return parsed{outline: &root}, nil
}

type jsonWalker struct {
	decoder *jsontext.Decoder
	text    []byte
	// line is that of the last token. No token spans two.
	line   int
	values int
}

func (w *jsonWalker) token() jsontext.Token {
	from := w.decoder.InputOffset()
	token, _ := w.decoder.ReadToken() // The splitter has found the text to be well-formed.
	w.line += bytes.Count(w.text[from:w.decoder.InputOffset()], []byte("\n"))
	return token
}

func (w *jsonWalker) value() (outline, *Error) {
	kind := w.token().Kind()
	node := outline{line: w.line, isList: kind == '['}
	switch w.values++; {
	case w.values > MaxValues:
		return node, &Error{Line: w.line, Message: tooManyValues}
	case kind != '{' && kind != '[':
		return node, nil
	case w.decoder.StackDepth() > MaxDepth:
		return node, &Error{Line: w.line, Message: tooDeep}
	}
	// PeekKind gives 0 after an error.
	for next := w.decoder.PeekKind(); next != '}' && next != ']' && next != 0; next = w.decoder.PeekKind() {
		var key string
		if !node.isList {
			key = w.token().String()
		}
		keyLine := w.line
		child, mistake := w.value()
		if mistake != nil {
			return node, mistake
		}
		if !node.isList {
			child.key, child.line = key, keyLine
		}
		node.children = append(node.children, child)
	}
	w.token()
	if !node.isList {
		node.children = lastOfEachKey(node.children)
	}
	return node, nil
}
