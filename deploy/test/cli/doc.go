// Package cli tests the commands of clients/cli in process, with the real engine, which clients may not import.
package cli
