package policyreport

import (
	"encoding/json"
	"slices"
)

const (
	// MaxResults and maxBytes keep a report within the 256 KiB annotation in which kubectl apply stores a copy.
	MaxResults = 250
	maxBytes   = 200 << 10
	// MaxParts bounds what one namespace, or the cluster, can put in etcd.
	MaxParts = 20
)

// Placement gives the part that each result was in before, or -1. It may be nil.
type Placement []int

// part has the indexes of its results.
type part struct {
	members []int
	bytes   int
}

func (p *part) take(member, bytes int) bool {
	if len(p.members) == MaxResults || p.bytes+bytes > maxBytes {
		return false
	}
	p.members, p.bytes = append(p.members, member), p.bytes+bytes
	return true
}

// split cuts the least grave results when there are too many.
func split(results []Result, earlier Placement) (listed [][]Result, omitted []Result) {
	order, sizes := make([]int, len(results)), make([]int, len(results))
	for i := range results {
		text, _ := json.Marshal(&results[i]) // It holds only strings and numbers.
		order[i], sizes[i] = i, len(text)+1
	}
	parts, rest := fill(order, sizes)
	if len(rest) > 0 {
		slices.SortStableFunc(order, func(a, b int) int { return results[a].rank() - results[b].rank() })
		parts, rest = fill(order, sizes)
	}
	if earlier != nil {
		if kept, fits := keepPlaces(order[:len(order)-len(rest)], sizes, earlier, len(parts)); fits {
			parts = kept
		}
	}
	pick := func(members []int) (picked []Result) {
		for _, i := range slices.Sorted(slices.Values(members)) {
			picked = append(picked, results[i])
		}
		return picked
	}
	for _, part := range parts {
		listed = append(listed, pick(part.members))
	}
	return listed, pick(rest)
}

func (r *Result) rank() int {
	if r.Policy == AuditPolicy {
		return -1
	}
	return slices.Index([]Outcome{Fail, Error, Warn, Skip}, r.Result)
}

func fill(order, sizes []int) (parts []part, rest []int) {
	parts = []part{{}}
	for at, i := range order {
		if parts[len(parts)-1].take(i, sizes[i]) {
			continue
		}
		if len(parts) == MaxParts {
			return parts, order[at:]
		}
		parts = append(parts, part{[]int{i}, sizes[i]})
	}
	return parts, nil
}

// keepPlaces leaves results where they were, so that one which comes or goes changes one part and not all those after it.
func keepPlaces(members, sizes []int, earlier Placement, count int) (_ []part, fits bool) {
	parts := make([]part, count)
	var moved []int
	for _, i := range members {
		if at := earlier[i]; at < 0 || at >= count || !parts[at].take(i, sizes[i]) {
			moved = append(moved, i)
		}
	}
	for _, i := range moved {
		at := 0
		for at < count && !parts[at].take(i, sizes[i]) {
			at++
		}
		if at == count {
			return nil, false
		}
	}
	return parts, true
}
