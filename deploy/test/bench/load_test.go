package bench

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// webhook is a contender behind HTTPS.
type webhook struct {
	name          string
	address, path string
	processes     []*harness.Process
	// correct says whether an answer is the right one for a Pod.
	correct func(*sample, *admissionv1.AdmissionResponse) bool
}

func (w *webhook) cpu() (sum time.Duration) {
	for _, process := range w.processes {
		sum += process.CPUTime()
	}
	return sum
}

// load calls one webhook in HTTP/1.1 over connections that stay open. It writes requests that are
// made beforehand, because it shares the cores with what it measures.
type load struct {
	stats
	webhook     *webhook
	samples     []sample
	requests    [][]byte
	connections []*bufio.ReadWriter
	sent        atomic.Int64
}

// newLoad connects, and warms the webhook up.
func newLoad(b *testing.B, w *webhook, samples []sample, concurrency int) *load {
	l := &load{webhook: w, samples: samples}
	for _, s := range samples {
		l.requests = append(l.requests, fmt.Appendf(nil, "POST %s?timeout=10s HTTP/1.1\r\nHost: %s\r\nUser-Agent: kube-apiserver-admission\r\n"+
			"Content-Length: %d\r\nAccept: application/json, */*\r\nContent-Type: application/json\r\n\r\n%s", w.path, w.address, len(s.review), s.review))
	}
	for range concurrency {
		connection, err := tls.Dial("tcp", w.address, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // It calls a process on loopback that it started.
		must(b, err)
		b.Cleanup(func() { _ = connection.Close() })
		l.connections = append(l.connections, bufio.NewReadWriter(bufio.NewReader(connection), bufio.NewWriter(connection)))
		_, err = l.call(l.connections[len(l.connections)-1]) // A webhook may close a connection that begins in silence.
		must(b, err)
	}
	l.turn(b)
	l.stats = stats{name: w.name}
	return l
}

func (l *load) turn(b *testing.B) {
	latencies := make([][]time.Duration, len(l.connections))
	cpu, started := l.webhook.cpu(), time.Now()
	var callers errgroup.Group
	for i, connection := range l.connections {
		callers.Go(func() error {
			for time.Since(started) < turnTime {
				took, err := l.call(connection)
				if err != nil {
					return fmt.Errorf("%s: %w", l.webhook.name, err)
				}
				latencies[i] = append(latencies[i], took)
			}
			return nil
		})
	}
	must(b, callers.Wait())
	elapsed := time.Since(started)
	l.add(slices.Concat(latencies...), l.webhook.cpu()-cpu, elapsed)
}

// call sends the next Pod, and checks the answer.
func (l *load) call(connection *bufio.ReadWriter) (time.Duration, error) {
	i, started := int(l.sent.Add(1))%len(l.samples), time.Now()
	_, _ = connection.Write(l.requests[i]) // Flush returns the error.
	if err := connection.Flush(); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(connection.Reader, nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	took, s := time.Since(started), &l.samples[i]
	var answer admissionv1.AdmissionReview
	if response.StatusCode != http.StatusOK || json.Unmarshal(body, &answer) != nil || answer.Response == nil || !l.webhook.correct(s, answer.Response) {
		return 0, fmt.Errorf("a wrong answer to %s: %s: %s", s.uid, response.Status, body)
	}
	return took, nil
}

// compare interleaves the loads, and prints their figures.
func compare(b *testing.B, title string, loads ...*load) {
	interleave(*rounds, loads, func(l *load) { l.turn(b) })
	rows := []string{title + "\t" + statsHeader}
	for _, l := range loads {
		rows = append(rows, l.String())
	}
	printTable(rows)
}
