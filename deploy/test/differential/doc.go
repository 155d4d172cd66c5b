// Package differential tests the built-in modules through the engine: on the cases in testdata, and on
// random writes that a real API server judges too.
package differential
