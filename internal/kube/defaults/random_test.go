package defaults_test

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// openAPISchema is the part of the API server's OpenAPI that random objects are drawn from.
type openAPISchema struct {
	Ref                         string `json:"$ref"`
	AllOf                       []*openAPISchema
	Type, Format                string
	Enum                        []string
	Properties                  map[string]*openAPISchema
	Items, AdditionalProperties *openAPISchema
	Kinds                       []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
}

// generator makes objects of the right types, valid or not, rich in nulls, zeros and empty collections.
type generator struct {
	*rand.Rand
	schemas map[string]*openAPISchema
	root    *openAPISchema
}

func newGenerator(t *testing.T, kind schema.GroupVersionKind, seed uint64) generator {
	t.Helper()
	path := "/openapi/v3/apis/" + kind.GroupVersion().String()
	if kind.Group == "" {
		path = "/openapi/v3/api/v1"
	}
	data, err := shared.Get(t).Client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var document struct {
		Components struct{ Schemas map[string]*openAPISchema }
	}
	if err := json.Unmarshal(data, &document); err != nil {
		t.Fatal(err)
	}
	for _, root := range document.Components.Schemas {
		if slices.Contains(root.Kinds, kind) {
			return generator{rand.New(rand.NewPCG(seed, 0)), document.Components.Schemas, root}
		}
	}
	t.Fatalf("no schema for %v", kind)
	return generator{}
}

func (g generator) object() map[string]any {
	object := g.value(g.root, "").(map[string]any)
	delete(object, "status")
	return object
}

func (g generator) pick(values ...any) any {
	return values[g.IntN(len(values))]
}

func (g generator) value(s *openAPISchema, field string) any {
	switch name := s.Ref[strings.LastIndex(s.Ref, "/")+1:]; {
	case len(s.AllOf) > 0:
		return g.value(s.AllOf[0], field)
	case strings.HasSuffix(name, ".Quantity"):
		return g.pick(0.5, 2, 0, "1000m", "1024Mi", "1.5Gi", "0.0001", "1e3", "100M", "+1", "1500u")
	case strings.HasSuffix(name, ".IntOrString"):
		return g.pick(0, 8080, "", "http", "50%")
	case strings.HasSuffix(name, ".ObjectMeta"):
		return map[string]any{"labels": g.labels(), "annotations": g.labels(), "creationTimestamp": nil}
	case name != "":
		return g.value(g.schemas[name], field)
	}
	switch s.Type {
	case "object":
		return g.members(s)
	case "array":
		items := make([]any, g.IntN(3))
		for i := range items {
			items[i] = g.value(s.Items, field)
		}
		return items
	case "integer":
		return g.pick(0, 0, 1, 7, 8080, -1)
	case "boolean":
		return g.pick(true, false)
	default:
		return g.text(s, field)
	}
}

func (g generator) labels() any {
	return g.pick(nil, map[string]any{}, map[string]any{"app": "web"}, map[string]any{"tier": "", "a.b/c": "d"})
}

func (g generator) members(s *openAPISchema) map[string]any {
	members := map[string]any{}
	if s.AdditionalProperties != nil {
		for _, key := range []string{"cpu", "memory", "hugepages-2Mi", "example.com/gpu"} {
			if g.IntN(2) == 0 {
				members[key] = g.value(s.AdditionalProperties, key)
			}
		}
	}
	// Now and then a sparse object, such as a volume with no source.
	share := g.pick(0.02, 0.4, 0.4, 0.7).(float64)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		leadsToMore := slices.Contains([]string{"spec", "template", "jobTemplate", "containers"}, name)
		switch roll := g.Float64(); {
		case roll < share || leadsToMore && roll < 0.9:
			members[name] = g.value(s.Properties[name], name)
		case roll > 0.97:
			members[name] = nil
		}
	}
	return members
}

func (g generator) text(s *openAPISchema, field string) any {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	switch {
	case s.Format == "date-time":
		return g.pick("2026-01-02T03:04:05Z", "2026-01-02T03:04:05.678+02:00")
	case s.Format == "byte":
		return g.pick("", "c2VjcmV0")
	case len(s.Enum) > 0 && g.IntN(5) > 0:
		return s.Enum[g.IntN(len(s.Enum))]
	case field == "image" || field == "reference":
		return g.pick("", "nginx", "nginx:latest", "nginx:1.27", "localhost:5000/a/b", "localhost:5000/a:latest", "nginx"+digest,
			"nginx:latest"+digest, "nginx:latest@sha256:ab", "IMAGE", "Example.com/a__b", "a/B", "$(IMAGE)", "nginx ", strings.Repeat("ab", 32))
	case field == "kind":
		return g.pick("", "User", "Group", "ServiceAccount")
	case field == "type" || field == "restartPolicy":
		return g.pick("", "Container", "Always")
	default:
		return g.pick("", "a", "b")
	}
}
