// Package junit writes the JUnit XML that CI systems read.
package junit

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// Outcome is how a case ended.
type Outcome int

// A case that could not run is Errored, not Failed.
const (
	Passed Outcome = iota
	Failed
	Errored
	Skipped
)

// Case is one thing that was checked.
type Case struct {
	Suite   string
	Name    string
	File    string
	Line    int
	Outcome Outcome
	// Lines say why the case did not pass, the first in summary. For one that did, they are its output.
	Lines []string
}

type counts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr,omitempty"`
}

func (c *counts) add(outcome Outcome) {
	c.Tests++
	switch outcome {
	case Failed:
		c.Failures++
	case Errored:
		c.Errors++
	case Skipped:
		c.Skipped++
	case Passed:
	}
}

type suitesElement struct {
	XMLName xml.Name `xml:"testsuites"`
	counts
	Suites []*suiteElement `xml:"testsuite"`
}

type suiteElement struct {
	counts
	Cases []caseElement `xml:"testcase"`
}

type caseElement struct {
	Name    string          `xml:"name,attr"`
	Class   string          `xml:"classname,attr"`
	File    string          `xml:"file,attr,omitempty"`
	Line    int             `xml:"line,attr,omitempty"`
	Failure *problemElement `xml:"failure"`
	Error   *problemElement `xml:"error"`
	Skipped *struct{}       `xml:"skipped"`
	Output  string          `xml:"system-out,omitempty"`
}

type problemElement struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

// Write writes the cases, with the suites in the order of their first case.
func Write(output io.Writer, name string, cases []Case) error {
	root := suitesElement{counts: counts{Name: name}}
	suites := map[string]*suiteElement{}
	for _, testCase := range withOwnNames(cases) {
		suite := suites[testCase.Suite]
		if suite == nil {
			suite = &suiteElement{counts: counts{Name: plaintext.Line(testCase.Suite)}}
			suites[testCase.Suite] = suite
			root.Suites = append(root.Suites, suite)
		}
		root.add(testCase.Outcome)
		suite.add(testCase.Outcome)
		suite.Cases = append(suite.Cases, testCase.element())
	}
	text, err := xml.MarshalIndent(root, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(output, xml.Header+string(text)+"\n")
	return err
}

// withOwnNames numbers the cases of a suite that share a name. A CI server takes them for runs of one test,
// and may show only the one that passed.
func withOwnNames(cases []Case) []Case {
	type key struct{ suite, name string }
	taken, repeats := map[key]bool{}, map[key]int{}
	cases = slices.Clone(cases)
	for i := range cases {
		shared := key{plaintext.Line(cases[i].Suite), plaintext.Line(cases[i].Name)}
		own := shared
		for taken[own] {
			repeats[shared]++
			own.name = fmt.Sprintf("%s (%d)", shared.name, repeats[shared]+1)
		}
		taken[own], cases[i].Name = true, own.name
	}
	return cases
}

func (c Case) element() caseElement {
	element := caseElement{Name: plaintext.Line(c.Name), Class: plaintext.Line(c.Suite), File: plaintext.Line(c.File), Line: c.Line}
	lines := make([]string, len(c.Lines))
	for i, line := range c.Lines {
		lines[i] = plaintext.Line(line)
	}
	detail := strings.Join(lines, "\n")
	summary, _, _ := strings.Cut(detail, "\n")
	switch c.Outcome {
	case Failed:
		element.Failure = &problemElement{summary, detail}
	case Errored:
		element.Error = &problemElement{summary, detail}
	case Skipped:
		element.Skipped = &struct{}{}
	case Passed:
		element.Output = detail
	}
	return element
}
