package health

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

// WriteText prints a row for each replica, the configurations, and then the problems.
func (s *Status) WriteText(output io.Writer, now time.Time) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if len(s.Replicas) > 0 {
		fmt.Fprintln(table, "REPLICA\tSTATE\tVERSION\tREVISION\tPOLICIES\tCACHES\tCERTIFICATE EXPIRES\tREGISTRATION")
	}
	for _, replica := range s.Replicas {
		cells := s.row(replica, now)
		for i, cell := range cells {
			cells[i] = plaintext.Line(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, configuration := range s.Configurations {
		fmt.Fprintf(&text, "%s %s: webhooks: %d\n", configuration.Kind, configuration.Name, configuration.Webhooks)
	}
	palette := terminal.PaletteFor(output)
	if audit := s.Audit; audit != nil {
		age := func(moment time.Time) string { return duration.HumanDuration(max(now.Sub(moment), 0)) + " ago" }
		if audit.LastComplete.IsZero() {
			fmt.Fprintln(&text, "audit: no complete run yet")
		} else {
			fmt.Fprintln(&text, "audit: last complete run", age(audit.LastComplete))
		}
		for _, problem := range audit.Problems {
			fmt.Fprintln(&text, palette.Caution("incomplete audit, "+age(audit.LastRun)+":"), plaintext.Line(problem))
		}
	}
	for _, unchecked := range s.Unchecked {
		fmt.Fprintln(&text, palette.Caution("not checked:"), plaintext.Line(unchecked))
	}
	for _, problem := range s.Problems {
		// A policy set that does not load has a line for each mistake.
		margin := palette.Bad("problem:")
		for line := range strings.SplitSeq(problem, "\n") {
			fmt.Fprintln(&text, margin, plaintext.Line(line))
			margin = "   "
		}
	}
	if len(s.Problems) == 0 {
		fmt.Fprintln(&text, palette.Good("healthy"))
	}
	_, err := io.WriteString(output, text.String())
	return err
}

func (s *Status) row(replica installation.Replica, now time.Time) []string {
	state, policies, expires, registration := "ready", "loaded", "", "in step"
	switch {
	case !replica.AliveAt(now):
		state = "silent"
	case replica.Draining:
		state = "draining"
	case replica.ReadyError != "":
		state = "not ready"
	}
	if replica.LoadError != "" {
		policies = "load error"
	} else if replica.Revision == "" {
		policies = ""
	}
	healthy := 0
	for _, cache := range replica.Caches {
		if cache.Error == "" {
			healthy++
		}
	}
	if !replica.Certificate.Expires.IsZero() {
		expires = stamp(replica.Certificate.Expires)
	}
	if replica.Registration == nil {
		registration = "not asked"
	} else if s.registrationProblem(replica) != "" {
		registration = "out of step"
	}
	return []string{replica.Name, state, replica.Version, replica.Revision, policies, fmt.Sprintf("%d/%d", healthy, len(replica.Caches)), expires, registration}
}
