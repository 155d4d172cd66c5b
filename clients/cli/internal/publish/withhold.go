package publish

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/expiry"
)

// duplicate is the unique module's message. The value is the object's own, and only the holder may be another's.
var duplicate = regexp.MustCompile(`^("(?:[^"\\]|\\.)*" is already used by) (\w+) ([-a-z0-9]+)/\S+$`)

// messageFor words a finding for those who may view a namespace. A rule can work whatever it has read into
// its message in any form, so looking for the values would not do.
func (p *plan) messageFor(namespace string, finding *report.Finding) string {
	if at := slices.IndexFunc(finding.Reads, func(read report.Read) bool { return read.Failed }); at >= 0 && (finding.Unknown || finding.Failed) {
		return "the audit could not read the objects of kind " + finding.Reads[at].Kind.Kind + " that the rule needs"
	}
	at := slices.IndexFunc(finding.Reads, func(read report.Read) bool { return !read.Failed && (read.Outside || !p.viewable.Has(read.Kind)) })
	if at < 0 || finding.Code == expiry.Code || p.literals.Has(oneLine(finding.Message)) {
		return finding.Message
	}
	kind := finding.Reads[at].Kind
	if parts := duplicate.FindStringSubmatch(finding.Message); parts != nil && parts[2] == kind.Kind && finding.Code == "Duplicate" && p.viewable.Has(kind) {
		if parts[3] == namespace {
			return finding.Message
		}
		return fmt.Sprintf("%s another namespace's %s", parts[1], kind.Kind)
	}
	return fmt.Sprintf("the message is withheld, since it may quote an object of kind %s that the namespace's viewers may not read", kind.Kind)
}

// literalsOf gives each "message" in JSON documents, and what stands in for a missing one.
// One that a policy spells out whole quotes nothing.
func literalsOf(documents [][]byte) sets.Set[string] {
	literals := sets.New[string]()
	for _, document := range documents {
		decoder := jsontext.NewDecoder(bytes.NewReader(document))
		var name string
		for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
			if token.Kind() != '"' {
				continue
			}
			switch name {
			case "message":
				literals.Insert(oneLine(token.String()))
			case "expression":
				literals.Insert("failed expression: " + oneLine(token.String()))
			}
			name = token.String()
		}
	}
	return literals
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
