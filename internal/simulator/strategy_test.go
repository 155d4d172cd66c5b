package simulator

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func TestAnUpdateKeepsWhatTheAPIServerOwns(t *testing.T) {
	const allocated = "spec: {type: NodePort, clusterIP: 10.0.0.1, ports: [{name: a, nodePort: 30001}, {name: b, nodePort: 30002}]}"
	service, deployment := schema.FromAPIVersionAndKind("v1", "Service"), schema.FromAPIVersionAndKind("apps/v1", "Deployment")
	for name, c := range map[string]struct {
		kind                  schema.GroupVersionKind
		stored, written, want string
	}{
		"allocations that are left out": {service, allocated, "spec: {type: NodePort, ports: [{name: a}, {name: b}]}", allocated},
		"a node port that has moved": {
			service, allocated, "spec: {type: NodePort, ports: [{name: a}, {name: b, nodePort: 30001}]}",
			"spec: {type: NodePort, clusterIP: 10.0.0.1, ports: [{name: a}, {name: b, nodePort: 30001}]}",
		},
		"a type that has no allocations": {service, allocated, "spec: {type: ExternalName}", "spec: {type: ExternalName}"},
		"a new spec": {
			deployment, "{metadata: {uid: a, generation: 2}, spec: {replicas: 1}, status: {replicas: 1}}",
			"{metadata: {uid: b}, spec: {replicas: 2}, status: {replicas: 9}}",
			"{metadata: {uid: a, generation: 3}, spec: {replicas: 2}, status: {replicas: 1}}",
		},
		"a new label": {deployment, "metadata: {generation: 2}", "metadata: {labels: {a: b}}", "metadata: {generation: 2, labels: {a: b}}"},
	} {
		t.Run(name, func(t *testing.T) {
			read := func(text string) *unstructured.Unstructured {
				data, _ := yaml.YAMLToJSON([]byte(text)) // Decoding nothing fails too.
				object, err := decodeJSON(data, &objectType{decode: customDecoder(nil)})
				if err != nil {
					t.Fatal(err)
				}
				return object
			}
			of, err := NewCluster(&PolicyObjects{}, nil).findType(c.kind)
			if err != nil {
				t.Fatal(err)
			}
			object := read(c.written)
			if err := of.finishUpdate(object, read(c.stored)); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(encode(read(c.want))), string(encode(object))); diff != "" {
				t.Error(diff)
			}
		})
	}
}
