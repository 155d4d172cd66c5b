package factquery

import (
	"encoding/json"
	"fmt"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// NameLabel is the label that an API server gives every Namespace.
const NameLabel = "kubernetes.io/metadata.name"

// Key identifies an object within its kind.
type Key struct{ Namespace, Name string }

// Item is an immutable object, encoded as it will be sent. Its strings share the memory of its JSON.
type Item struct {
	Key
	labels labelList
	object *gavelv1.Object
	// tooDeep marks a placeholder, with only the identity, for an object that no rule could read.
	tooDeep bool
}

// NewItem keeps an object's JSON as it is.
func NewItem(text string) (*Item, error) {
	document, err := jsondoc.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("reading an object: %w", err)
	}
	metadata := document.Root().Member("metadata")
	labels := metadata.Member("labels")
	item := &Item{
		Key:    Key{metadata.Member("namespace").Text(), metadata.Member("name").Text()},
		labels: make(labelList, labels.Len()),
		object: gavelv1.JSONObject(text),
	}
	for i, value := range labels.Children() {
		item.labels[i] = label{value.Key(), value.Text()}
	}
	return item, nil
}

// BareNamespace makes up a Namespace that has nothing but its name and name label.
func BareNamespace(name string) *Item {
	quoted, _ := json.Marshal(name) // A string always encodes.
	text := fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace","metadata":{"labels":{%q:%s},"name":%[2]s}}`, NameLabel, quoted)
	return &Item{Key: Key{Name: name}, labels: labelList{{NameLabel, name}}, object: gavelv1.JSONObject(text)}
}

// JSON returns the object's text.
func (i *Item) JSON() string { return i.object.GetJson() }

// Root parses the object anew: parsed trees are too large to keep.
func (i *Item) Root() jsondoc.Value {
	document, _ := jsondoc.Parse(i.JSON()) // It parsed when the item was made.
	return document.Root()
}

type label struct{ key, value string }

// labelList is a labels.Labels that takes a fraction of a map's memory.
type labelList []label

func (l labelList) Lookup(key string) (string, bool) {
	for _, label := range l {
		if label.key == key {
			return label.value, true
		}
	}
	return "", false
}

func (l labelList) Has(key string) bool {
	_, found := l.Lookup(key)
	return found
}

func (l labelList) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
