package rego

import (
	"context"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/gavel-policy/gavel/rules"
)

// store answers one evaluation's reads of data.inventory from the request's facts.
type store struct {
	// Store is nil: an evaluation only reads.
	storage.Store
	*Inventory
	request *rules.Request
	// known has the branches that have been read, by their keys. Nil is one that does not exist.
	known map[string]*ast.Term
	// err is the first fact that was missing. The evaluation goes on, so that one round asks for all that it can,
	// but its result must not count.
	err error
}

var errNotFound = &storage.Error{Code: storage.NotFoundErr}

// Read gets a reference up to its first unbound variable.
func (s *store) Read(_ context.Context, _ storage.Transaction, path storage.Path) (any, error) {
	if len(path) == 0 || path[0] != inventoryKey || s.Inventory == nil {
		return nil, errNotFound
	}
	value, rest := s.branch(path[1:])
	for _, key := range rest {
		if value == nil {
			break
		}
		step := ast.StringTerm(key)
		// A path has an index as text.
		if _, isList := value.Value.(*ast.Array); isList {
			step = ast.NewTerm(ast.Number(key))
			if strings.Trim(key, "0123456789") != "" || key == "" {
				return nil, errNotFound
			}
		}
		value = value.Get(step)
	}
	if value == nil {
		return nil, errNotFound
	}
	return value.Value, nil
}

// branch returns a value that holds all that lies at the keys, and the keys that lead on from it.
func (s *store) branch(keys []string) (_ *ast.Term, rest []string) {
	objectDepth := 5
	if len(keys) > 0 && keys[0] == clusterKey {
		objectDepth = 4
	}
	depth := min(len(keys), objectDepth)
	for i := range depth + 1 {
		if value, read := s.known[strings.Join(keys[:i], "\x00")]; read {
			return value, keys[i:]
		}
	}
	if s.known == nil {
		s.known = map[string]*ast.Term{}
	}
	value := s.load(keys[:depth])
	s.known[strings.Join(keys[:depth], "\x00")] = value
	return value, keys[depth:]
}

// load builds the branch at keys that end at an object or above it.
func (s *store) load(keys []string) *ast.Term {
	var branch tree
	for _, kind := range s.kinds {
		query, fits := kind.query(keys)
		if !fits {
			continue
		}
		objects, err := s.request.Find(query)
		if s.err == nil {
			s.err = err
		}
		apiVersion := kind.Kind.GroupVersion().String()
		for _, object := range objects {
			place := []string{namespacesKey, object.Namespace(), apiVersion, kind.Kind.Kind, object.Name()}
			if object.Namespace() == "" {
				place = slices.Replace(place, 0, 2, clusterKey)
			}
			if len(keys) > len(place) || !slices.Equal(keys, place[:len(keys)]) || s.excludes(object) {
				continue
			}
			used := s.used
			for _, key := range place {
				used = used.member(key)
			}
			branch.put(place[len(keys):], converter(nil).convert(rootOf(object), used))
		}
	}
	return branch.term()
}

// query asks for the kind's objects below the keys, if there can be any.
func (k Synced) query(keys []string) (query rules.Query, fits bool) {
	query = rules.Query{Kind: k.Kind, Large: true}
	switch {
	case len(keys) == 0:
		return query, true
	case slices.Contains(keys, ""):
		// In a query, it would stand for all.
		return query, false
	case keys[0] == clusterKey && k.ClusterScoped, keys[0] == namespacesKey && k.Namespaced && len(keys) == 1:
		keys = keys[1:]
	case keys[0] == namespacesKey && k.Namespaced:
		query.Namespace, keys = keys[1], keys[2:]
	default:
		return query, false
	}
	if len(keys) > 2 {
		query.Name, query.Large = keys[2], false
	}
	return query, (len(keys) < 1 || keys[0] == k.Kind.GroupVersion().String()) && (len(keys) < 2 || keys[1] == k.Kind.Kind)
}

// tree gathers objects by their keys. OPA's own objects hash their members, and so are made from the leaves up.
type tree struct {
	object   *ast.Term
	branches map[string]*tree
}

func (t *tree) put(keys []string, object *ast.Term) {
	for _, key := range keys {
		if t.branches == nil {
			t.branches = map[string]*tree{}
		}
		if t.branches[key] == nil {
			t.branches[key] = &tree{}
		}
		t = t.branches[key]
	}
	t.object = object
}

// term is nil for a tree without objects: a branch of the inventory is never empty.
func (t *tree) term() *ast.Term {
	if len(t.branches) == 0 {
		return t.object
	}
	members := make([][2]*ast.Term, 0, len(t.branches))
	for key, branch := range t.branches {
		members = append(members, ast.Item(ast.StringTerm(key), branch.term()))
	}
	return ast.ObjectTerm(members...)
}
