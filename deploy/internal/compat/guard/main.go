// Guard fails if the Go API or the chart's values are incompatible with their records.
// It runs in the root of the repository.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/gavel-policy/gavel/deploy/internal/compat"
)

func main() {
	update := flag.Bool("update", false, "add what is new to the records")
	flag.Parse()
	check := func(read func(dir string) (compat.Surface, error), dir, record string) error {
		surface, err := read(dir)
		if err != nil {
			return err
		}
		return surface.Check(record, *update)
	}
	if err := errors.Join(
		check(compat.GoAPI, ".", "deploy/promised/go-api.txt"),
		check(compat.Chart, "deploy/chart", "deploy/promised/chart-values.yaml"),
	); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
