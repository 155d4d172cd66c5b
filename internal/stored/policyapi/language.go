package policyapi

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Language is another policy language, whose objects are synced too.
type Language struct {
	// Name is its module's.
	Name string `json:"name"`
	Mode Mode   `json:"mode"`
	// Resources are as in "configs.config.gatekeeper.sh". The plural may be "*".
	Resources []string `json:"resources"`
}

// Has reports whether the resource is one of the language's.
func (l Language) Has(resource schema.GroupResource) bool {
	return slices.ContainsFunc(l.Resources, func(text string) bool {
		pattern := schema.ParseGroupResource(text)
		return pattern.Group == resource.Group && resourcerule.Matches(pattern.Resource, resource.Resource)
	})
}

// BuiltInResources are those that need no CustomResourceDefinition.
func (l Language) BuiltInResources() (resources []schema.GroupResource) {
	for _, builtIn := range kinds.All() {
		if resource := builtIn.GroupResource(); l.Has(resource) && !slices.Contains(resources, resource) {
			resources = append(resources, resource)
		}
	}
	return resources
}

// HasCustomResources reports whether any of them does.
func (l Language) HasCustomResources() bool { return len(l.BuiltInResources()) < len(l.Resources) }

// Modes gives Snapshot.Languages.
func Modes(languages []Language) map[string]Mode {
	modes := map[string]Mode{}
	for _, language := range languages {
		modes[language.Name] = language.Mode
	}
	return modes
}

// SavedName is the ConfigMap in which an installation keeps the last good versions of such objects.
func SavedName(installation string) string { return installation + "-last-good-objects" }

const savedKey = "objects.jsonl.gz"

// ReadSaved returns what can be read of them. The next WriteSaved mends the rest.
func ReadSaved(configMap *corev1.ConfigMap) map[types.UID]*Object {
	versions := map[types.UID]*Object{}
	text, err := gzip.NewReader(bytes.NewReader(configMap.BinaryData[savedKey]))
	if err != nil {
		return versions
	}
	lines := bufio.NewScanner(text)
	for lines.Buffer(nil, gavelv1.MaxMessageBytes); lines.Scan(); {
		if object, err := ParseObject(lines.Text()); err == nil {
			versions[object.UID] = object
		}
	}
	return versions
}

// WriteSaved replaces them.
func WriteSaved(configMap *corev1.ConfigMap, versions map[types.UID]*Object) {
	var packed bytes.Buffer
	text := gzip.NewWriter(&packed)
	for _, uid := range slices.Sorted(maps.Keys(versions)) {
		fmt.Fprintln(text, versions[uid].Text())
	}
	_ = text.Close() // Writing to memory does not fail.
	configMap.BinaryData = map[string][]byte{savedKey: packed.Bytes()}
}
