package match

import (
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// SubresourcesMissed describes each target that the object selector keeps out, because the object in a request for
// that subresource is not the labelled one.
func (m *Matcher) SubresourcesMissed(targets []Target) (descriptions []string) {
	if m.ObjectSelector == nil {
		return nil
	}
	objects := map[string]string{"scale": "a Scale", "eviction": "an Eviction", "binding": "a Binding", "token": "a TokenRequest"}
	for _, t := range targets {
		why := objects[t.Subresource] + " does not carry its parent's labels"
		switch {
		case t.Operation == registrationv1.Connect && subresourceOperations[t.Subresource] == registrationv1.Connect:
			why = "the options of a CONNECT have no labels"
		case objects[t.Subresource] == "" || m.ObjectSelector.Matches(labels.Set{}):
			continue
		}
		descriptions = append(descriptions, fmt.Sprintf("never selects %s: %s; match it separately, by namespaceSelector, resourceNames or a match condition", t.Pattern(), why))
	}
	slices.Sort(descriptions)
	return slices.Compact(descriptions)
}
