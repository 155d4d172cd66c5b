package match

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
)

// subresourceObjects has what a request for a subresource holds in place of its parent.
var subresourceObjects = map[string]string{"scale": "a Scale", "eviction": "an Eviction", "binding": "a Binding", "token": "a TokenRequest"}

// SubresourcesMissed describes the targets that the matcher's object selector keeps out, because the object in a
// request for that subresource is not the labelled one.
func (c *Catalog) SubresourcesMissed(m *Matcher, targets []Target) (descriptions []string) {
	if m.ObjectSelector == nil {
		return nil
	}
	missed := map[string][]string{}
	for _, t := range targets {
		subresources := []string{t.Subresource}
		if known := c.named(t.Resource, t.Group); t.Subresource == resourcerule.Wildcard && len(known) > 0 {
			subresources = known[0].Subresources
		}
		for _, subresource := range subresources {
			why := subresourceObjects[subresource] + " does not carry its parent's labels"
			switch {
			case t.Operation != subresourceOperations[subresource] || t.Subresource != subresource && m.Excludes(t.GroupResource, subresource, t.Operation):
				continue
			case t.Operation == registrationv1.Connect:
				why = "the options of a CONNECT have no labels"
			case subresourceObjects[subresource] == "" || m.ObjectSelector.Matches(labels.Set{}):
				continue
			}
			missed[why] = append(missed[why], resourcerule.Join(t.Resource, subresource))
		}
	}
	for _, why := range slices.Sorted(maps.Keys(missed)) {
		paths := strings.Join(slices.Compact(slices.Sorted(slices.Values(missed[why]))), ", ")
		descriptions = append(descriptions, fmt.Sprintf("never selects %s: %s; match it separately, by namespaceSelector, resourceNames or a match condition", paths, why))
	}
	return descriptions
}
