// Package differential compares the built-in modules with a real API server on random writes,
// and their answers in process with those over gRPC and through the webhook.
package differential
