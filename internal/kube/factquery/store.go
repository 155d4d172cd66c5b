package factquery

import (
	"fmt"
	"iter"
	"maps"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Selectors may be computed from requests, so what is remembered of them is bounded.
const (
	maxParsedSelectors = 1024
	maxLabelIndexes    = 32
)

// Store holds objects of one kind and answers queries about them. It builds an index when a query
// first needs it, and maintains it from then on. It is safe for concurrent use.
type Store struct {
	kind       schema.GroupVersionKind
	namespaced bool

	mutex        sync.Mutex
	items        map[Key]*Item
	tooDeep      map[Key]struct{}
	bytes        int
	indexes      map[indexName]*index
	labelIndexes int
	selections   map[selectorPaths]*selections
	selectors    map[string]labels.Selector
}

type indexName struct{ by, argument string }

// NewStore returns an empty store.
func NewStore(kind schema.GroupVersionKind, namespaced bool) *Store {
	return &Store{
		kind: kind, namespaced: namespaced,
		items: map[Key]*Item{}, tooDeep: map[Key]struct{}{}, indexes: map[indexName]*index{},
		selections: map[selectorPaths]*selections{}, selectors: map[string]labels.Selector{},
	}
}

// Namespaced reports whether the kind has namespaces.
func (s *Store) Namespaced() bool { return s.namespaced }

// Size counts the objects and the bytes of their JSON.
func (s *Store) Size() (objects, bytes int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.items), s.bytes
}

// Get returns an item, or nil.
func (s *Store) Get(key Key) *Item {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.items[key]
}

// Put adds or replaces an item.
func (s *Store) Put(item *Item) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.remove(item.Key)
	s.items[item.Key] = item
	s.bytes += len(item.JSON())
	if item.tooDeep {
		s.tooDeep[item.Key] = struct{}{}
	}
	for _, index := range s.indexes {
		index.add(item)
	}
	for _, selections := range s.selections {
		selections.put(item)
	}
}

// Delete removes an item, if it is there.
func (s *Store) Delete(key Key) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.remove(key)
	for _, selections := range s.selections {
		selections.delete(key)
	}
}

func (s *Store) remove(key Key) {
	old := s.items[key]
	if old == nil {
		return
	}
	delete(s.items, key)
	delete(s.tooDeep, key)
	s.bytes -= len(old.JSON())
	for _, index := range s.indexes {
		index.remove(old)
	}
}

// Index builds the index for PathMatch queries on a path ahead of the first one.
func (s *Store) Index(path string) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_, err := s.pathIndex(path)
	return err
}

// Find answers a query. For a NamespaceSelection, selected is the Namespace that it names; nil is selected by nothing.
func (s *Store) Find(query *gavelv1.ObjectQuery, selected *Item) (*gavelv1.Objects, error) {
	namespace := ""
	if s.namespaced {
		namespace = query.GetNamespace()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if ReadsContent(query) {
		for key := range s.tooDeep {
			if namespace == "" || key.Namespace == namespace {
				return nil, tooDeep(s.kind, key)
			}
		}
	}
	items, err := s.candidates(query, namespace, selected)
	if err != nil {
		return nil, err
	}
	if namespace != "" {
		items = filter(items, func(item *Item) bool { return item.Namespace == namespace })
	}
	return AnswerTo(query, s.kind, !s.namespaced, items)
}

// ReadsContent reports whether a query's filter looks past an object's name and labels.
func ReadsContent(query *gavelv1.ObjectQuery) bool {
	return query.GetHaving() != nil || query.GetSelecting() != nil
}

// candidates yields the items that pass the query's filter, perhaps some of other namespaces too.
func (s *Store) candidates(query *gavelv1.ObjectQuery, namespace string, selected *Item) (iter.Seq[*Item], error) {
	switch by := query.GetFilter().(type) {
	case *gavelv1.ObjectQuery_Name:
		if s.namespaced && namespace == "" {
			return s.index(indexName{by: "name"}, nameTerms).find(by.Name), nil
		}
		return Only(s.items[Key{namespace, by.Name}]), nil
	case *gavelv1.ObjectQuery_LabelSelector:
		return s.labelled(by.LabelSelector, namespace)
	case *gavelv1.ObjectQuery_Having:
		index, err := s.pathIndex(by.Having.GetPath())
		if err != nil {
			return nil, err
		}
		return index.find(by.Having.GetValues()...), nil
	case *gavelv1.ObjectQuery_Selecting:
		return s.selecting(by.Selecting, selected)
	default:
		items, _ := s.within(namespace)
		return items, nil
	}
}

func (s *Store) within(namespace string) (items iter.Seq[*Item], count int) {
	if namespace == "" {
		return maps.Values(s.items), len(s.items)
	}
	index := s.index(indexName{by: "namespace"}, namespaceTerms)
	return index.find(namespace), index.count(namespace)
}

// labelled tests the smallest set that must hold every match: the namespace, or those with a required label.
func (s *Store) labelled(text, namespace string) (iter.Seq[*Item], error) {
	selector, err := s.parseSelector(text)
	if err != nil {
		return nil, err
	}
	items, count := s.within(namespace)
	requirements, _ := selector.Requirements()
	for _, required := range requirements {
		if operator := required.Operator(); operator != selection.Equals && operator != selection.DoubleEquals && operator != selection.In {
			continue
		}
		index, values := s.labelIndex(required.Key()), required.ValuesUnsorted()
		if index != nil && index.count(values...) < count {
			items, count = index.find(values...), index.count(values...)
		}
	}
	return filter(items, func(item *Item) bool { return selector.Matches(item.labels) }), nil
}

func (s *Store) parseSelector(text string) (labels.Selector, error) {
	if selector, known := s.selectors[text]; known {
		return selector, nil
	}
	text = strings.Clone(text)
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("label selector %q: %w", text, err)
	}
	if len(s.selectors) == maxParsedSelectors {
		clear(s.selectors)
	}
	s.selectors[text] = selector
	return selector, nil
}

// labelIndex returns nil once too many keys have one.
func (s *Store) labelIndex(key string) *index {
	name := indexName{"label", key}
	if known := s.indexes[name]; known != nil || s.labelIndexes == maxLabelIndexes {
		return known
	}
	s.labelIndexes++
	return s.index(name, labelTerms(key))
}

func (s *Store) pathIndex(text string) (*index, error) {
	name := indexName{"path", text}
	if known := s.indexes[name]; known != nil {
		return known, nil
	}
	path, err := fieldpath.Parse(text)
	if err != nil {
		return nil, err
	}
	return s.index(name, func(item *Item) []string { return path.Scalars(item.Root()) }), nil
}

func (s *Store) index(name indexName, termsOf func(*Item) []string) *index {
	if known := s.indexes[name]; known != nil {
		return known
	}
	built := &index{termsOf, map[string]map[*Item]struct{}{}}
	for _, item := range s.items {
		built.add(item)
	}
	s.indexes[name] = built
	return built
}
