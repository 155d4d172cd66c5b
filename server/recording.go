package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/gavel-policy/gavel/internal/kube/redact"
	"github.com/gavel-policy/gavel/server/internal/decisionlog"
)

// The defaults of DecisionLogOptions.
const (
	DefaultDecisionLogMiB     = 100
	DefaultDecisionLogBackups = 5
)

// DecisionLogOptions say where decisions are recorded, and which. With neither File nor Stream, none are.
type DecisionLogOptions struct {
	// File is renamed when it would pass MaxMiB, and that many Backups are kept. Zero: the defaults.
	File            string
	MaxMiB, Backups int
	// Stream stands in for File. It is neither rotated nor closed.
	Stream io.Writer

	// DenialsOnly leaves out every allowed decision.
	DenialsOnly bool
	// Sample is the share of allowed decisions to record, up to 1. Zero: all.
	Sample float64
	// Redact lists values to redact besides credentials, each as "[KIND:]PATH".
	Redact []string
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

// openDecisionLog gives nil if no log is asked for.
func openDecisionLog(server *Options) (*decisionlog.Log, error) {
	asked := server.DecisionLog
	switch {
	case asked.File == "" && asked.Stream == nil:
		return nil, nil
	case !(asked.Sample >= 0 && asked.Sample <= 1) || asked.MaxMiB < 0 || asked.Backups < 0:
		return nil, errors.New("decision log: the sample must lie between 0 and 1, and no limit may be negative")
	}
	options := decisionlog.Options{Output: keptOpen{asked.Stream}, Logger: server.Logger, Metrics: server.Metrics}
	if !asked.DenialsOnly {
		options.AllowedShare = cmp.Or(asked.Sample, 1)
	}
	for _, text := range asked.Redact {
		path, err := redact.ParsePath(text)
		if err != nil {
			return nil, fmt.Errorf("decision log: cannot redact: %w", err)
		}
		options.Redact = append(options.Redact, path)
	}
	if asked.Stream == nil {
		file, err := decisionlog.OpenFile(asked.File, cmp.Or(asked.MaxMiB, DefaultDecisionLogMiB), cmp.Or(asked.Backups, DefaultDecisionLogBackups))
		if err != nil {
			return nil, fmt.Errorf("decision log: %w", err)
		}
		options.Output = file
	}
	return decisionlog.New(options), nil
}

// Close writes out and closes the decision log, if there is one. Call it after the last decision.
func (s *Server) Close() error {
	if s.log == nil {
		return nil
	}
	return s.log.Close()
}
