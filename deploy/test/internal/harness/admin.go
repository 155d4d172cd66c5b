package harness

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

var adminClient = &http.Client{Timeout: Timeout}

func (p *Process) admin(path string) (string, error) {
	p.t.Helper()
	response, err := adminClient.Get("http://" + p.Address("admin") + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, bytes.TrimSpace(body))
	}
	return string(body), err
}

// Ready asks /readyz once.
func (p *Process) Ready() error {
	p.t.Helper()
	_, err := p.admin("/readyz")
	return err
}

// Metric adds up the series of a metric that have all the labels, each written as `verdict="deny"`.
// It is 0 when there are none.
func (p *Process) Metric(name string, labels ...string) (sum float64) {
	p.t.Helper()
	text, err := p.admin("/metrics")
	if err != nil {
		p.t.Fatal(err)
	}
	for line := range strings.Lines(text) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && (strings.Contains(line, "{"+label) || strings.Contains(line, ","+label))
		}
		if !matches {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			p.t.Fatal(err)
		}
		sum += value
	}
	return sum
}
