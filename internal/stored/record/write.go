package record

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// A rule may have cut a message in mid-character.
var writing = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

// Append writes the record as one line. After an error, the buffer is as it was.
//
// The admission's objects must be valid JSON, as they are once they have been judged. They are
// copied as they stand: checking or encoding them again would cost as much as deciding.
func (r *Record) Append(buffer *bytes.Buffer) error {
	start := buffer.Len()
	line := lineWriter{Buffer: buffer}
	openObject(&line, r.header())

	line.WriteString(`,"admission":`)
	openObject(&line, admissions.EnvelopeOf(r.Admission))
	line.member(`,"object":`, admissions.Text(r.Admission.GetObject()))
	line.member(`,"oldObject":`, admissions.Text(r.Admission.GetOldObject()))
	line.member(`,"options":`, admissions.Text(r.Admission.GetOptions()))

	line.WriteString(`},"facts":[`)
	for i, fact := range r.Facts {
		line.separate(i)
		line.fact(fact)
	}
	line.WriteString("]}\n")
	if line.err != nil {
		buffer.Truncate(start)
	}
	return line.err
}

func (r *Record) header() *storedRecord {
	decision := r.Decision
	header := &storedRecord{
		Format: Format, Version: Version, ID: decision.GetId(), Time: r.Time.UTC(), Revision: r.Revision,
		Phase: PhaseName(r.Phase), Final: r.Final, Redacted: r.Redacted, Rules: r.Rules,
		Decision: storedDecision{
			Verdict: verdictNames[decision.GetVerdict()], Allowed: decision.GetAllowed(), Findings: storeFindings(decision.GetFindings()),
			Charges: wrap(decision.GetCharges()), Claims: wrap(decision.GetClaims()), AuditAnnotations: decision.GetAuditAnnotations(),
		},
	}
	if patch := decision.GetJsonPatch(); patch != "" {
		header.Decision.Patch = jsontext.Value(patch)
	}
	return header
}

type lineWriter struct {
	*bytes.Buffer
	err error
}

// openObject writes a struct without its closing brace, so that more members can follow.
func openObject[T any](line *lineWriter, value *T) {
	if err := json.MarshalWrite(line.Buffer, value, writing); err != nil {
		line.err = errors.Join(line.err, err)
		return
	}
	line.Truncate(line.Len() - 1)
}

func (w *lineWriter) separate(index int) {
	if index > 0 {
		w.WriteByte(',')
	}
}

func (w *lineWriter) member(prefix, text string) {
	if text != "" {
		w.WriteString(prefix)
		w.raw(text)
	}
}

// raw copies JSON, and returns the copy. In valid JSON a line break can only be white space.
func (w *lineWriter) raw(text string) []byte {
	w.WriteString(text)
	written := w.Bytes()[w.Len()-len(text):]
	for _, lineBreak := range []byte{'\n', '\r'} {
		for rest := written; ; {
			at := bytes.IndexByte(rest, lineBreak)
			if at < 0 {
				break
			}
			rest[at], rest = ' ', rest[at+1:]
		}
	}
	return written
}

func (w *lineWriter) fact(fact Fact) {
	start := w.Len()
	stored := &storedFact{ClusterScoped: fact.GetFound().GetClusterScoped(), Fields: fact.Fields, Redacted: fact.Redacted}
	stored.Query.value, stored.Unavailable.value = fact.GetQuery(), fact.GetUnavailable()
	openObject(w, stored)
	if fact.GetUnavailable() == nil && !w.items(fact.GetFound().GetItems()) {
		w.Truncate(start)
		stored.Unavailable.value = &gavelv1.Unavailable{Detail: "an item is not valid JSON"}
		openObject(w, stored)
	}
	w.WriteByte('}')
}

// items checks what it copies, since the engine parses only the facts that a rule asks for.
func (w *lineWriter) items(items []*gavelv1.Object) (valid bool) {
	w.WriteString(`,"items":[`)
	for i, item := range items {
		w.separate(i)
		if !jsontext.Value(w.raw(admissions.Text(item))).IsValid() {
			return false
		}
	}
	w.WriteByte(']')
	return true
}
