package factquery

import (
	"iter"
	"slices"
	"strings"
)

// index finds items by the terms that termsOf gives them.
type index struct {
	termsOf func(*Item) []string
	items   map[string]map[*Item]struct{}
}

func (x *index) add(item *Item) {
	for _, term := range x.termsOf(item) {
		items := x.items[term]
		if items == nil {
			items = map[*Item]struct{}{}
			x.items[strings.Clone(term)] = items // The term must not keep a replaced object's JSON alive.
		}
		items[item] = struct{}{}
	}
}

func (x *index) remove(item *Item) {
	for _, term := range x.termsOf(item) {
		delete(x.items[term], item)
		if len(x.items[term]) == 0 {
			delete(x.items, term)
		}
	}
}

func (x *index) count(terms ...string) (total int) {
	for _, term := range terms {
		total += len(x.items[term])
	}
	return total
}

// find yields, once each, the items that have any of the terms.
func (x *index) find(terms ...string) iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		seen := map[*Item]bool{}
		for _, term := range terms {
			for item := range x.items[term] {
				if seen[item] {
					continue
				}
				if len(terms) > 1 {
					seen[item] = true
				}
				if !yield(item) {
					return
				}
			}
		}
	}
}

func namespaceTerms(item *Item) []string { return []string{item.Namespace} }

func nameTerms(item *Item) []string { return []string{item.Name} }

func labelTerms(key string) func(*Item) []string {
	return func(item *Item) []string {
		if value, found := item.labels.Lookup(key); found {
			return []string{value}
		}
		return nil
	}
}

func filter(items iter.Seq[*Item], keep func(*Item) bool) iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		for item := range items {
			if keep(item) && !yield(item) {
				return
			}
		}
	}
}

var noItems = slices.Values([]*Item(nil))
