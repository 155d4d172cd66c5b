// Package conformance holds Gavel's admission policies to verdicts recorded from a real API server.
// It has only tests.
package conformance
