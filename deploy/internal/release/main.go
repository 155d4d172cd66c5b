// Command release makes the container image and the bill of materials from built programs, and pushes the image.
// It needs no Docker engine. The targets in deploy/dist.mk call it.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const usage = `usage:
  release image NAME:TAG PROGRAM > ARCHIVE
  release push NAME:TAG ARCHIVE...
  release sbom VERSION PROGRAM... > FILE`

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	switch {
	case len(args) == 3 && args[0] == "image":
		return writeImage(out, args[1], args[2])
	case len(args) >= 3 && args[0] == "push":
		return push(out, args[1], args[2:])
	case len(args) >= 3 && args[0] == "sbom":
		return writeSBOM(out, args[1], args[2:])
	}
	return errors.New(usage)
}
