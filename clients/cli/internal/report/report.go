// Package report writes verdicts on objects as text, JSON, SARIF, JUnit, PolicyReports or HTML.
package report

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Report is the outcome of one run. Its JSON form is the stable output of -o json.
type Report struct {
	Revision string `json:"revision"`
	// Summary is there only in an audit.
	Summary *Summary `json:"summary,omitempty"`
	Results []Result `json:"results"`
	// Errors are about input that got no verdict.
	Errors   []Notice `json:"errors,omitempty"`
	Warnings []Notice `json:"warnings,omitempty"`
	// InBaseline counts the findings that were left out because a baseline has them.
	InBaseline int `json:"inBaseline,omitzero"`

	// Command, such as "gavel check", names the run.
	Command string `json:"-"`
	// Cluster is the address of the API server that the objects came from, if they did.
	Cluster string    `json:"-"`
	Time    time.Time `json:"-"`
	// Gaps are what an audit could not do.
	Gaps []Gap `json:"-"`
	// Quiet leaves out of the text what needs no attention.
	Quiet bool `json:"-"`
}

// Verdict is the answer for one object.
type Verdict string

// Unknown means only that a fact was not supplied.
const (
	Allow   Verdict = "allow"
	Deny    Verdict = "deny"
	Unknown Verdict = "unknown"
)

// Result is the verdict on one object.
type Result struct {
	// Source is "file:line", or an object's path in the API.
	Source     string    `json:"source"`
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace"`
	Name       string    `json:"name"`
	Operation  string    `json:"operation,omitempty"`
	Verdict    Verdict   `json:"verdict"`
	Findings   []Finding `json:"findings"`
	// NotJudged says why a cluster would let the object in without asking Gavel.
	NotJudged string `json:"notJudged,omitempty"`
	// Object is there only when a rule changed it.
	Object jsontext.Value `json:"object,omitzero"`
	Steps  []Step         `json:"steps,omitempty"`

	File string `json:"-"`
	Line int    `json:"-"`
	UID  string `json:"-"`
	// Written is when a stored object was last changed, if that is known.
	Written time.Time `json:"-"`
	// Original is what Object was before the rules changed it.
	Original jsontext.Value `json:"-"`
}

// Title names the object, as in "Pod shop/web".
func (r *Result) Title() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Count returns how many results have a verdict.
func (r *Report) Count(verdict Verdict) (count int) {
	for i := range r.Results {
		if r.Results[i].Verdict == verdict {
			count++
		}
	}
	return count
}

// Incomplete reports whether anything could not be judged, be it one rule on an object that another denies.
func (r *Report) Incomplete() bool {
	return len(r.Errors) > 0 || r.Count(Unknown) > 0 || slices.ContainsFunc(r.Results, func(result Result) bool {
		return slices.ContainsFunc(result.Findings, func(finding Finding) bool { return finding.Unknown })
	})
}

// The formats that Write knows.
const (
	FormatText         = "text"
	FormatJSON         = "json"
	FormatSARIF        = "sarif"
	FormatJUnit        = "junit"
	FormatPolicyReport = "policyreport"
	FormatHTML         = "html"
)

// Write writes the report to output. Whatever the format, errors and warnings also go to diagnostics.
func (r *Report) Write(output, diagnostics io.Writer, format string) error {
	if format == FormatText {
		return r.writeText(output, diagnostics)
	}
	if err := WriteNotices(diagnostics, r.Errors, r.Warnings); err != nil {
		return err
	}
	switch format {
	case FormatJSON:
		return WriteJSON(output, r)
	case FormatSARIF:
		return WriteJSON(output, r.sarif())
	case FormatJUnit:
		return r.writeJUnit(output)
	case FormatPolicyReport:
		return r.writePolicyReports(output)
	case FormatHTML:
		return r.writeHTML(output)
	default:
		return fmt.Errorf("unknown output format %q", format)
	}
}

// WriteJSON writes indented JSON. It streams, as the whole text is several times the size of the report.
func WriteJSON[T any](output io.Writer, document T) error {
	encoder := jsontext.NewEncoder(output, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return json.MarshalEncode(encoder, document, json.Deterministic(true))
}
