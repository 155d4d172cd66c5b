// Package compat finds changes that would break what users have written against Gavel's Go packages,
// commands or chart. It compares each with its record in deploy/promised.
package compat

import (
	"fmt"
	"os"
	"strings"
)

// Surface is one thing that users depend on, as it is now.
type Surface struct {
	// Record describes it. It is the same on every machine.
	Record []byte
	// Breaks lists what an earlier record promises and the surface no longer gives.
	Breaks func(promised []byte) ([]string, error)
}

// Check fails if the surface is incompatible with the record in the file. Otherwise, with update,
// it replaces the record, which therefore takes in additions only.
func (s Surface) Check(file string, update bool) error {
	promised, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	breaks, err := s.Breaks(promised)
	switch {
	case err != nil:
		return fmt.Errorf("comparing with %s: %w", file, err)
	case len(breaks) > 0:
		return fmt.Errorf("incompatible with %s:\n  %s", file, strings.Join(breaks, "\n  "))
	case update:
		return os.WriteFile(file, s.Record, 0o644)
	}
	return nil
}
