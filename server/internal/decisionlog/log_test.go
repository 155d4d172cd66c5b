package decisionlog

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/zap"

	"github.com/gavel-policy/gavel/internal/stored/record"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// output takes only so many bytes, and waits for stalled to close, when those are set.
type output struct {
	bytes.Buffer
	room    *int
	stalled chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	if o.stalled != nil {
		<-o.stalled
	}
	if o.room != nil && len(p) > *o.room {
		n, _ := o.Buffer.Write(p[:*o.room])
		*o.room = 0
		return n, syscall.ENOSPC
	}
	return o.Buffer.Write(p)
}

func (*output) Close() error { return nil }

func start(to io.WriteCloser, share float64) *Log {
	return New(Options{Output: to, AllowedShare: share, Logger: zap.NewNop()})
}

func configMap(size int) *gavelv1.DecideRequest {
	return &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: gavelv1.JSONObject(`{"kind":"ConfigMap","data":{"a":"` + strings.Repeat("x", size) + `"}}`)}}
}

var (
	allowed = &gavelv1.Decision{Allowed: true, Verdict: gavelv1.Verdict_VERDICT_ALLOW}
	denied  = &gavelv1.Decision{Verdict: gavelv1.Verdict_VERDICT_DENY}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func count(t *testing.T, counter prometheus.Counter) int {
	t.Helper()
	var metric dto.Metric
	must(t, counter.Write(&metric))
	return int(metric.GetCounter().GetValue())
}

func readable(log []byte) (records int) {
	for line := range bytes.Lines(log) {
		if _, err := record.Parse(line); err == nil {
			records++
		}
	}
	return records
}

func TestCloseWritesAllThatWasAdded(t *testing.T) {
	var out output
	log := start(&out, 1)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 100 {
				log.Add("r", nil, configMap(1000), allowed)
			}
		})
	}
	callers.Wait()
	must(t, errors.Join(log.Close(), log.Close()))
	if got := readable(out.Bytes()); got != 800 || count(t, log.metrics.written) != 800 {
		t.Errorf("read %d records and counted %d, want 800", got, count(t, log.metrics.written))
	}
}

func TestSamplingKeepsEveryDenial(t *testing.T) {
	for share, want := range map[float64][2]int{0: {0, 0}, 0.25: {100, 400}} {
		var out output
		log := start(&out, share)
		for range 1000 {
			log.Add("r", nil, configMap(1), allowed)
			log.Add("r", nil, configMap(1), denied)
		}
		must(t, log.Close())
		allows, denials := strings.Count(out.String(), `"verdict":"allow"`), strings.Count(out.String(), `"verdict":"deny"`)
		if denials != 1000 || allows < want[0] || allows > want[1] {
			t.Errorf("share %v kept %d allowed and %d denied", share, allows, denials)
		}
	}
}

func TestAStalledOutputDelaysNothing(t *testing.T) {
	for name, c := range map[string]struct{ size, added, kept int }{
		"records": {1, maxQueuedRecords + 50, maxQueuedRecords},
		"bytes":   {maxQueuedBytes / 4, 10, 3},
	} {
		out := output{stalled: make(chan struct{}), room: new(0)}
		log, request := start(&out, 1), configMap(c.size)
		for range c.added {
			log.Add("r", nil, request, allowed)
		}
		if got := count(t, log.metrics.queueFull); got != c.added-c.kept {
			t.Errorf("%s: dropped %d, want %d", name, got, c.added-c.kept)
		}
		close(out.stalled)
		_ = log.Close() // On a busy machine it may give up waiting.
	}
}

func TestAFullDiskLosesOnlyWhatDidNotFit(t *testing.T) {
	out := output{room: new(2000)}
	log := start(&output{}, 1)
	defer log.Close()
	w := &writer{Options: &Options{Output: &out, Logger: zap.NewNop()}, metrics: &log.metrics}
	add := func(records int) {
		for range records {
			w.write(&entry{admission: configMap(1000).GetAdmission(), decision: allowed})
		}
		w.flush()
	}
	add(3)
	add(2)
	out.room = nil
	add(2)
	if got, written, lost := readable(out.Bytes()), count(t, log.metrics.written), count(t, log.metrics.writeFailed); got != 3 || written != 3 || lost != 4 {
		t.Errorf("read %d, counted %d written and %d lost; want 3, 3 and 4", got, written, lost)
	}
}

func TestFilesRotateWholeAndStayPrivate(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "decisions.jsonl")
	must(t, os.WriteFile(path, []byte(`{"torn":`), 0o600))
	must(t, os.Chmod(path, 0o644))
	file, err := OpenFile(path, 1, 5)
	must(t, err)
	log := start(file, 1)
	for range 150 {
		log.Add("r", nil, configMap(10_000), allowed)
	}
	must(t, log.Close())

	files, err := os.ReadDir(dir)
	must(t, err)
	records := 0
	for _, member := range files {
		info, err := member.Info()
		must(t, err)
		if info.Mode().Perm() != 0o600 || info.Size() > 1<<20 {
			t.Errorf("%s has mode %v and %d bytes", info.Name(), info.Mode(), info.Size())
		}
		text, err := os.ReadFile(filepath.Join(dir, member.Name()))
		must(t, err)
		records += readable(text)
	}
	if len(files) != 2 || records != 150 {
		t.Errorf("got %d records in %d files, want 150 in 2", records, len(files))
	}
}
