package decisionlog

import (
	"bytes"

	"go.uber.org/zap"

	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// chunkBytes is the most that one write holds, unless one record is larger. The smallest file holds several.
const chunkBytes = 256 << 10

// writer turns entries into lines. Only the Log's own goroutine uses it.
type writer struct {
	*Options
	metrics *metrics
	lines   bytes.Buffer
	// torn says that the output ends in part of a line, and failing that the last write failed.
	torn, failing bool
}

func (w *writer) write(queued *entry) {
	earlier := w.lines.Len()
	if !w.encode(queued) {
		w.lines.Truncate(earlier)
		w.metrics.writeFailed.Inc()
		// The cause could quote what it failed on.
		w.Logger.Error("a decision could not be encoded for the decision log", zap.String("decision", queued.decision.GetId()))
	}
	if w.lines.Len() > chunkBytes {
		w.send(w.lines.Next(earlier))
		w.flush()
	}
}

// encode survives a panic, since no record is worth the server.
func (w *writer) encode(queued *entry) (encoded bool) {
	defer func() { _ = recover() }()
	return queued.record(w.Redact).Append(&w.lines) == nil
}

func (w *writer) flush() {
	w.send(w.lines.Bytes())
	w.lines.Reset()
	if w.lines.Cap() > 4*chunkBytes {
		w.lines = bytes.Buffer{}
	}
}

var newline = []byte{'\n'}

func (w *writer) send(lines []byte) {
	if len(lines) == 0 {
		return
	}
	var sent int
	var err error
	if w.torn {
		_, err = w.Output.Write(newline)
	}
	if err == nil {
		sent, err = w.Output.Write(lines)
		w.torn = sent > 0 && lines[sent-1] != '\n'
	}
	w.metrics.written.Add(float64(bytes.Count(lines[:sent], newline)))
	w.metrics.writeFailed.Add(float64(bytes.Count(lines[sent:], newline)))
	switch {
	case err != nil && !w.failing:
		w.Logger.Error("the decision log cannot be written; records are being dropped", zap.Error(err))
	case err == nil && w.failing:
		w.Logger.Info("the decision log is being written again")
	}
	w.failing = err != nil
}

// record uses up the entry.
func (e *entry) record(paths []redact.Path) *record.Record {
	written := &record.Record{
		Time: e.decision.GetNow().AsTime(), Revision: e.revision, Phase: e.phase, Admission: e.admission, Decision: e.decision,
		Final: e.phase == gavelv1.Phase_PHASE_MUTATE && !record.AnyRuleCovers(e.set, gavelv1.Phase_PHASE_VALIDATE, e.admission),
	}
	for _, fact := range e.facts {
		written.Facts = append(written.Facts, record.Fact{Fact: fact, Fields: record.FieldsRead(e.set, fact.GetQuery())})
	}
	redactRecord(written, paths)
	written.Rules = record.RulesCovering(e.set, gavelv1.Phase_PHASE_MUTATE, e.admission)
	if len(written.Redacted) > 0 {
		written.Rules = append(written.Rules, record.RulesCovering(e.set, gavelv1.Phase_PHASE_VALIDATE, e.admission)...)
	}
	return written
}
