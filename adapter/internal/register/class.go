package register

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// A class is rules that can share a webhook, as they have the same selectors and policies.
type class struct {
	failClosed, exactVersion bool
	namespaces, objects      selector
	rules                    []webhookRule
	// versionPinned marks a class that only narrows the versions of the next.
	versionPinned bool
}

// precision is which selectors reach the API server. The server applies them all in any case.
type precision int

const (
	allSelectors precision = iota
	namespaceSelectorsOnly
	noSelectors
)

// classify sorts interests into classes. A request goes to the first class that matches it, so
// those that fail closed come first, and among them the widest. While selectors can still be given
// up, it stops at one class more than can be registered.
func classify(interests []*gavelv1.Interest, keep precision, served servedResources) ([]class, error) {
	alike := map[string]*class{}
	for _, interest := range interests {
		c, err := classOf(interest, keep)
		if err != nil {
			return nil, fmt.Errorf("rule %s: %w", interest.GetRule(), err)
		}
		key := fmt.Sprint(c.failClosed, c.exactVersion, c.namespaces, "/", c.objects)
		if alike[key] == nil {
			alike[key] = &c
		}
		for _, rule := range interest.GetResources() {
			alike[key].rules = append(alike[key].rules, rulesOf(rule)...)
		}
	}
	var classes []class
	for _, key := range slices.Sorted(maps.Keys(alike)) {
		c := *alike[key]
		c.rules = slices.DeleteFunc(unite(c.rules), func(r webhookRule) bool { return r.without(alwaysExcluded).operations == 0 })
		classes = append(classes, c)
	}
	slices.SortStableFunc(classes, func(a, b class) int { return cmp.Compare(a.rank(), b.rank()) })
	classes, err := agreeOnVersions(classes, served)
	if err != nil {
		return nil, err
	}
	var needed []class
	for i := 0; i < len(classes) && (len(needed) <= maxWebhooks || keep == noSelectors); i++ {
		if classes[i].dropCovered(needed); len(classes[i].rules) > 0 {
			needed = append(needed, classes[i])
		}
	}
	return needed, nil
}

func classOf(interest *gavelv1.Interest, keep precision) (c class, err error) {
	c = class{failClosed: interest.GetFailClosed(), exactVersion: interest.GetExactVersion()}
	if keep != noSelectors {
		if c.namespaces, err = parseSelector(interest.GetNamespaceSelector()); err != nil {
			return c, err
		}
	}
	// A webhook takes one object selector, and two cannot be joined: the old object may pass one and the new the other.
	for _, text := range interest.GetObjectSelectors() {
		if keep == allSelectors && len(c.objects) == 0 && err == nil {
			c.objects, err = parseSelector(text)
		}
	}
	return c, err
}

func (c *class) rank() int {
	const failOpen = 1 << 20
	rank := len(c.namespaces) + len(c.objects)
	if c.exactVersion {
		rank++
	}
	if !c.failClosed {
		rank += failOpen
	}
	return rank
}

// dropCovered leaves out what earlier classes match wholly.
func (c *class) dropCovered(earlier []class) {
	for _, other := range earlier {
		// Comparing selectors costs the most, so it comes last.
		if (c.exactVersion || !other.exactVersion) && slices.ContainsFunc(c.rules, func(r webhookRule) bool { return r.without(other.rules) != r }) &&
			c.namespaces.within(other.namespaces) && other.takesObjectsOf(c) {
			for i, r := range c.rules {
				c.rules[i] = r.without(other.rules)
			}
			c.rules = slices.DeleteFunc(c.rules, func(r webhookRule) bool { return r.operations == 0 })
		}
	}
}

// takesObjectsOf allows for requests with no labelled object, such as an exec, which only the empty selector accepts.
func (c *class) takesObjectsOf(other *class) bool {
	return len(c.objects) == 0 || len(other.objects) > 0 && other.objects.within(c.objects)
}

// overlapping returns those of the rules that have a request in common with the class.
func (c *class) overlapping(rules []webhookRule) []webhookRule {
	return slices.DeleteFunc(slices.Clone(rules), func(r webhookRule) bool { return !slices.ContainsFunc(c.rules, r.overlaps) })
}
