package expansion

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
)

// addOwner leaves out a parent that has no name yet, which no reference can name.
func addOwner(references *jsondoc.Draft, parent *rules.Object) {
	owner := metav1.OwnerReference{APIVersion: parent.Text("apiVersion"), Kind: parent.Text("kind"), Name: parent.Name()}
	switch {
	case owner.Name == "":
	case references.Kind() == jsondoc.Array:
		references.Insert(references.Len(), valueOf(owner))
	default:
		references.Set(valueOf([]metav1.OwnerReference{owner}))
	}
}

// valueOf takes only types that always encode.
func valueOf[T string | struct{} | metav1.OwnerReference | []metav1.OwnerReference](value T) jsondoc.Value {
	text, _ := json.Marshal(value)
	document, _ := jsondoc.Parse(string(text))
	return document.Root()
}

func root(object *rules.Object) jsondoc.Value { return (*jsondoc.Document)(object).Root() }
