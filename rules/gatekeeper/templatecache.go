package gatekeeper

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// spareTemplates is how many are kept besides those of the latest policy set, as for an edit that is taken back.
const spareTemplates = 64

// templateCache keeps compiled templates by their content, since every edit of a policy set loads all of it again.
type templateCache struct {
	mutex   sync.Mutex
	entries map[templateKey]*cachedTemplate
	// uses counts the lookups.
	uses int
}

type templateKey [sha256.Size]byte

type cachedTemplate struct {
	*compiledTemplate
	lastUse int
}

// compile returns the templates of one policy set, in order.
func (c *templateCache) compile(sources []document, kubernetesVersion string, compile func(document) *compiledTemplate) []*compiledTemplate {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.entries == nil {
		c.entries = map[templateKey]*cachedTemplate{}
	}
	compiled := make([]*compiledTemplate, len(sources))
	for i, source := range sources {
		key := sha256.Sum256(source.root().Member("spec").AppendJSON(fmt.Appendf(nil, "%q %q %q ", kubernetesVersion, source.Kind().Version, source.Name())))
		if c.entries[key] == nil {
			c.entries[key] = &cachedTemplate{compiledTemplate: compile(source)}
		}
		c.uses++
		compiled[i], c.entries[key].lastUse = c.entries[key].compiledTemplate, c.uses
	}
	if excess := len(c.entries) - len(sources) - spareTemplates; excess > 0 {
		byAge := slices.SortedFunc(maps.Keys(c.entries), func(a, b templateKey) int { return cmp.Compare(c.entries[a].lastUse, c.entries[b].lastUse) })
		for _, key := range byAge[:excess] {
			delete(c.entries, key)
		}
	}
	return compiled
}
