package manifest

import (
	"errors"
	"io"
	"iter"
	"os"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// StdinName is the File of documents that ReadPaths takes from standard input.
const StdinName = "<stdin>"

// ReadPaths reads the files that Files finds, and stdin for "-". Every error is an *Error, and reading goes on after it.
// It passes over Kustomizations, and over the hidden files in a folder that hold no object.
func ReadPaths(paths []string, stdin io.Reader) iter.Seq2[*Document, error] {
	return Exclusions(nil).ReadPaths(paths, stdin)
}

// ReadPaths is the function of that name, without the excluded files.
func (e Exclusions) ReadPaths(paths []string, stdin io.Reader) iter.Seq2[*Document, error] {
	return func(yield func(*Document, error) bool) {
		aliases := newAliasBudget()
		walk := walker{seen: map[string]bool{}, excluded: e, yield: func(path string, hidden bool, err error) bool {
			if err != nil {
				return yield(nil, err)
			}
			file, err := os.Open(path)
			if err != nil {
				return yield(nil, fileError(path, err))
			}
			defer func() { _ = file.Close() }()
			if hidden {
				return reader{path, yield, aliases}.readHidden(file)
			}
			return reader{path, yield, aliases}.read(file)
		}}
		for _, path := range paths {
			var more bool
			switch {
			case path != "-":
				more = walk.visit(path, true, false)
			case stdin == nil:
				more = yield(nil, &Error{File: StdinName, Message: "standard input cannot be used here"})
			default:
				more = reader{StdinName, yield, aliases}.read(stdin)
			}
			if !more {
				return
			}
		}
	}
}

// Read streams the objects in YAML or JSON text. Every error is an *Error, and reading goes on after it.
func Read(name string, r io.Reader) iter.Seq2[*Document, error] {
	return func(yield func(*Document, error) bool) {
		reader{name, yield, newAliasBudget()}.read(r)
	}
}

// reader hands on one file's documents. Its methods report whether the consumer wants more.
type reader struct {
	file    string
	yield   func(*Document, error) bool
	aliases *aliasBudget
}

func (r reader) read(input io.Reader) bool {
	split := newSplitter(transform.NewReader(input, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	for {
		text, err := split.next()
		if errors.Is(err, io.EOF) {
			return true
		}
		if mistake, ok := errors.AsType[*Error](err); ok {
			if !r.fail(mistake) {
				return false
			}
			continue
		}
		if err != nil {
			return r.fail(fileError(r.file, err))
		}
		parse := r.aliases.parseYAML
		if text.isJSON {
			parse = parseJSON
		}
		switch content, mistake := parse(text); {
		case mistake != nil && mistake.Message == tooManyAliases:
			return r.fail(mistake)
		case mistake != nil && !r.fail(mistake), mistake == nil && !r.document(text, content):
			return false
		}
	}
}

func (r reader) document(text source, content parsed) bool {
	if content.value != nil && !r.object(entry{value: content.value, outline: content.outline, later: outlineOnDemand(text)}) {
		return false
	}
	if content.ignoredLine != 0 && bareCarriageReturn.Match(text.text) {
		return r.fail(&Error{Line: content.ignoredLine, Message: carriageReturnsEndLines})
	}
	return content.ignoredLine == 0 || r.fail(&Error{
		Line:    content.ignoredLine,
		Message: `text follows the end of the document, and kubectl would ignore it; check its indentation, or put a "---" line before it`,
	})
}

func (r reader) fail(mistake *Error) bool {
	mistake.File = r.file
	return r.yield(nil, mistake)
}

// parsed is the content of one YAML or JSON document.
type parsed struct {
	value   any
	outline *outline
	// ignoredLine is where text goes on after the document has ended, or 0.
	ignoredLine int
	aliasBytes  int
}

// outlineOnDemand keeps only the text, which is far smaller than the outline that few documents are asked for.
func outlineOnDemand(text source) func() *outline {
	return sync.OnceValue(func() *outline {
		build := outlineYAML
		if text.isJSON {
			build = outlineJSON
		}
		content, _ := build(text) // Reading has already reported any mistake.
		return content.outline
	})
}
