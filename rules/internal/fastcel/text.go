package fastcel

import (
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/overloads"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// textTest is contains(), startsWith(), endsWith() and matches().
func (f *function) textTest(left, right *node) *node {
	var test func(r *Run, text, part string) truth
	switch f.name {
	case overloads.Matches:
		test = matches(right)
	case overloads.Contains:
		test = func(r *Run, text, part string) truth {
			return truthOf(r.tryCharge(searchCost(uint64(len(text)), uint64(len(part)))) && strings.Contains(text, part))
		}
	case overloads.StartsWith:
		test = func(r *Run, text, part string) truth {
			return truthOf(r.tryCharge(scanCost(uint64(len(part)))) && strings.HasPrefix(text, part))
		}
	default:
		test = func(r *Run, text, part string) truth {
			return truthOf(r.tryCharge(scanCost(uint64(len(part)))) && strings.HasSuffix(text, part))
		}
	}
	knownPart, known := right.value.text()
	return &node{decide: func(r *Run) truth {
		a := left.eval(r)
		text, isText := a.text()
		if isText && known {
			return test(r, text, knownPart)
		}
		b := right.eval(r)
		part, partIsText := b.text()
		switch {
		case isText && partIsText:
			return test(r, text, part)
		case a.failed():
			// Policies often test a field that may be missing, and leave the error to || or &&.
			r.tryCharge(f.costBefore([]Value{a, b}))
			return neither
		default:
			return f.call(r, a, b).truth()
		}
	}}
}

func size(_ *Run, v Value) (Value, bool) {
	if text, ok := v.text(); ok {
		return intValue(utf8.RuneCountInString(text)), true
	}
	count, isList := v.count()
	return intValue(count), isList || v.is(jsondoc.Object)
}

func toString(_ *Run, v Value) (Value, bool) {
	_, isText := v.text()
	return v, isText
}

// recase maps the 26 ASCII letters that start at from to those that start at to.
func recase(from, to rune) unaryShortcut {
	convert := func(c rune) rune {
		if from <= c && c <= from+'z'-'a' {
			return c - from + to
		}
		return c
	}
	return func(r *Run, v Value) (Value, bool) {
		text, ok := v.text()
		if !ok || !r.tryCharge(scanCost(uint64(len(text)))) {
			return Value{}, false
		}
		if converted := strings.Map(convert, text); converted != text {
			return textValue(converted), true
		}
		return v, true
	}
}

func split(r *Run, a, b Value) (Value, bool) {
	text, isText := a.text()
	separator, separatorIsText := b.text()
	if !isText || !separatorIsText || !r.tryCharge(scanCost(2*uint64(len(text)))) {
		return Value{}, false
	}
	return textList(strings.Split(text, separator)), true
}

func textList(texts []string) Value {
	items := make([]Value, len(texts))
	for i, text := range texts {
		items[i] = textValue(text)
	}
	return listValue(items)
}
