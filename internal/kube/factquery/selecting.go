package factquery

import (
	"encoding/json"
	"iter"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// maxRememberedNamespaces bounds what is kept for namespaces that have come and gone.
const maxRememberedNamespaces = 1 << 15

type selectorPaths struct{ labels, annotations string }

// selections knows which objects select a namespace. It remembers each answer until that namespace
// or some selector changes; a change to any other part of an object costs it nothing.
type selections struct {
	labelsPath, annotationsPath fieldpath.Path
	selectors                   map[Key]*NamespaceSelector
	remembered                  map[string]selectedBy
}

type selectedBy struct {
	namespaceJSON string
	keys          []Key
}

func (s *Store) selecting(query *gavelv1.NamespaceSelection, namespace *Item) (iter.Seq[*Item], error) {
	paths := selectorPaths{query.GetLabelsPath(), query.GetAnnotationsPath()}
	known := s.selections[paths]
	if known == nil {
		var err error
		if known, err = newSelections(paths); err != nil {
			return nil, err
		}
		for _, item := range s.items {
			known.put(item)
		}
		s.selections[paths] = known
	}
	if namespace == nil {
		return noItems, nil
	}
	return func(yield func(*Item) bool) {
		for _, key := range known.of(namespace) {
			if !yield(s.items[key]) {
				return
			}
		}
	}, nil
}

func newSelections(paths selectorPaths) (s *selections, err error) {
	s = &selections{selectors: map[Key]*NamespaceSelector{}, remembered: map[string]selectedBy{}}
	if paths.labels != "" {
		s.labelsPath, err = fieldpath.Parse(paths.labels)
	}
	if paths.annotations != "" && err == nil {
		s.annotationsPath, err = fieldpath.Parse(paths.annotations)
	}
	return s, err
}

func (s *selections) put(item *Item) {
	root := item.Root()
	at := func(path fieldpath.Path) jsondoc.Value {
		if path == nil {
			return jsondoc.Value{}
		}
		return path.Get(root)
	}
	selector := NewNamespaceSelector(at(s.labelsPath), at(s.annotationsPath))
	if !reflect.DeepEqual(selector, s.selectors[item.Key]) {
		s.selectors[item.Key] = selector
		clear(s.remembered)
	}
}

func (s *selections) delete(key Key) {
	delete(s.selectors, key)
	clear(s.remembered)
}

func (s *selections) of(namespace *Item) []Key {
	if known := s.remembered[namespace.Name]; known.namespaceJSON == namespace.JSON() {
		return known.keys
	}
	annotations := namespace.Root().Get("metadata", "annotations").StringMap()
	var keys []Key
	for key, selector := range s.selectors {
		if selector.Selects(namespace.labels, annotations) {
			keys = append(keys, key)
		}
	}
	if len(s.remembered) == maxRememberedNamespaces {
		clear(s.remembered)
	}
	s.remembered[strings.Clone(namespace.Name)] = selectedBy{namespace.JSON(), keys}
	return keys
}

// NamespaceSelector selects namespaces by labels and annotations. Nil selects none.
type NamespaceSelector struct {
	labels      labels.Selector
	annotations map[string]string
}

// NewNamespaceSelector reads a LabelSelector and a map of strings, either of which may be absent.
// It returns nil if both are, or if one is invalid. An empty map counts as absent.
func NewNamespaceSelector(labelSelector, annotations jsondoc.Value) *NamespaceSelector {
	selector := &NamespaceSelector{labels: labels.Everything()}
	if annotations.IsSet() && decode(annotations, &selector.annotations) != nil {
		return nil
	}
	if !labelSelector.IsSet() {
		if len(selector.annotations) == 0 {
			return nil
		}
		return selector
	}
	var written metav1.LabelSelector
	err := decode(labelSelector, &written)
	if err == nil {
		selector.labels, err = metav1.LabelSelectorAsSelector(&written)
	}
	if err != nil {
		return nil
	}
	return selector
}

// Selects reports whether a namespace with these labels and annotations is selected.
func (s *NamespaceSelector) Selects(namespaceLabels labels.Labels, annotations map[string]string) bool {
	if s == nil || !s.labels.Matches(namespaceLabels) {
		return false
	}
	for key, wanted := range s.annotations {
		if value, found := annotations[key]; !found || value != wanted {
			return false
		}
	}
	return true
}

func decode[T any](value jsondoc.Value, into *T) error {
	text, err := json.Marshal(value.Untyped())
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
