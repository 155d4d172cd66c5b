package patch

import (
	"errors"
	"fmt"
	"strconv"

	smd "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

var (
	errWrongType   = errors.New("the value is not of the schema's type")
	errUnknown     = errors.New("field not declared in schema")
	errAtomic      = errors.New("may not mutate atomic arrays, maps or structs")
	errNoKey       = errors.New("an item lacks its key")
	errRepeatedKey = errors.New("several items have one key")
)

// check refuses an apply configuration, which holds no null, unless it fits its type. Like Kubernetes, it looks for
// atomic values only where fields and lists lead, and not below the keys of a map.
func check(patch jsondoc.Value, t Type, refusesAtomic bool) error {
	atom := t.atom()
	switch kind := patch.Kind(); {
	case atom == smd.Atom{}:
		return errUnknown
	case kind == jsondoc.Object && atom.Map != nil:
		if refusesAtomic && atom.Map.ElementRelationship == smd.Atomic {
			return errAtomic
		}
		for _, member := range patch.Children() {
			memberType, isField := t.memberOf(atom.Map, member.Key())
			if err := check(member, memberType, refusesAtomic && isField); err != nil {
				return fmt.Errorf("%s: %w", member.Key(), err)
			}
		}
		return nil
	case kind == jsondoc.Array && atom.List != nil:
		return checkList(patch, t, atom.List, refusesAtomic)
	case kind >= jsondoc.Array || atom.Scalar == nil || !fits(kind, *atom.Scalar):
		return errWrongType
	default:
		return nil
	}
}

func checkList(patch jsondoc.Value, t Type, list *smd.List, refusesAtomic bool) error {
	if list.ElementRelationship != smd.Atomic {
		if _, err := indexOf(patch, t, list); err != nil {
			return err
		}
	} else if refusesAtomic {
		return errAtomic
	}
	for i, item := range patch.Children() {
		if err := check(item, t.of(list.ElementType), refusesAtomic); err != nil {
			return fmt.Errorf("item %d: %w", i, err)
		}
	}
	return nil
}

func fits(kind jsondoc.Kind, scalar smd.Scalar) bool {
	switch scalar {
	case smd.String:
		return kind == jsondoc.String
	case smd.Boolean:
		return kind == jsondoc.Bool
	case smd.Numeric:
		return kind == jsondoc.Int || kind == jsondoc.Float
	default:
		return scalar == smd.Untyped
	}
}

// merge applies a configuration that has been checked.
func merge(live *jsondoc.Draft, patch jsondoc.Value, t Type) error {
	atom, base := t.atom(), live.Base()
	// An untyped value may be of any kind, and changes its kind by being replaced.
	isUntyped := atom.Scalar != nil && (atom.Map != nil || atom.List != nil)
	switch kind := patch.Kind(); {
	case !base.IsSet():
	case isUntyped && (kind != base.Kind() || kind < jsondoc.Array):
	case base.Kind() == jsondoc.Object && atom.Map != nil:
		if atom.Map.ElementRelationship != smd.Atomic && base.Len() > 0 {
			return mergeMembers(live, patch, t, atom.Map, false)
		}
	case base.Kind() == jsondoc.Array && atom.List != nil:
		if atom.List.ElementRelationship != smd.Atomic && base.Len() > 0 {
			return mergeItems(live, patch, t, atom.List)
		}
	case base.Kind() >= jsondoc.Array || atom.Scalar == nil || !fits(base.Kind(), *atom.Scalar):
		return errWrongType
	}
	live.Set(patch)
	return nil
}

// mergeMembers passes over the apiVersion and kind of a whole object, as Kubernetes does.
func mergeMembers(live *jsondoc.Draft, patch jsondoc.Value, t Type, parent *smd.Map, isObject bool) error {
	for _, member := range patch.Children() {
		key := member.Key()
		if isObject && isTypeMeta(key) {
			continue
		}
		memberType, _ := t.memberOf(parent, key)
		if err := merge(live.Member(key), member, memberType); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

func isTypeMeta(key string) bool { return key == "apiVersion" || key == "kind" }

const notLive = -1

func mergeItems(live *jsondoc.Draft, patch jsondoc.Value, t Type, list *smd.List) error {
	if patch.Len() == 0 {
		return nil
	}
	inPatch, err := indexOf(patch, t, list)
	if err != nil {
		return err
	}
	// twins has, for each item of the patch, the index of the live one with its key.
	twins, mentioned := make([]int, patch.Len()), make([]bool, live.Len())
	for i := range twins {
		twins[i] = notLive
	}
	for i, item := range live.Base().Children() {
		key, err := keyOf(item, t, list)
		if err != nil {
			return err
		}
		if at, found := inPatch[key]; found && twins[at] != notLive {
			return errRepeatedKey
		} else if found {
			twins[at], mentioned[i] = i, true
		}
	}
	for i, item := range patch.Children() {
		if twins[i] == notLive {
			twins[i] = live.Len()
			live.Insert(live.Len(), item)
		} else if err := merge(live.Item(twins[i]), item, t.of(list.ElementType)); err != nil {
			return fmt.Errorf("item %d: %w", i, err)
		}
	}
	live.Arrange(mergedOrder(twins, mentioned))
	return nil
}

// mergedOrder puts the patch's items in the patch's order. Each live item that it does not mention stays ahead
// of what followed it, and a new item comes just before the patch's next live one, or else last.
func mergedOrder(twins []int, mentioned []bool) []int {
	order, passed := make([]int, 0, len(twins)+len(mentioned)), 0
	passUpTo := func(end int) {
		for ; passed < end; passed++ {
			if !mentioned[passed] {
				order = append(order, passed)
			}
		}
	}
	placed := 0
	for i, twin := range twins {
		if twin >= len(mentioned) {
			continue
		}
		// One that the patch has moved back goes after all the unmentioned.
		if twin < passed {
			twin = len(mentioned)
		}
		passUpTo(twin)
		order, placed = append(order, twins[placed:i+1]...), i+1
	}
	passUpTo(len(mentioned))
	return append(order, twins[placed:]...)
}

func indexOf(patch jsondoc.Value, t Type, list *smd.List) (map[string]int, error) {
	if list.ElementRelationship != smd.Associative {
		return nil, errWrongType
	}
	index := make(map[string]int, patch.Len())
	for i, item := range patch.Children() {
		key, err := keyOf(item, t, list)
		if err != nil {
			return nil, err
		}
		if index[key] = i; len(index) <= i {
			return nil, errRepeatedKey
		}
	}
	return index, nil
}

// keyOf is equal for the items of one list that Kubernetes takes for the same.
func keyOf(item jsondoc.Value, t Type, list *smd.List) (string, error) {
	if len(list.Keys) == 0 {
		if !item.IsSet() || item.Kind() >= jsondoc.Array {
			return "", errNoKey
		}
		return string(item.AppendJSON(nil)), nil
	}
	if name := item.Member(list.Keys[0]); len(list.Keys) == 1 && name.Kind() == jsondoc.String {
		return strconv.Quote(name.Text()), nil
	}
	var key []byte
	fields := t.of(list.ElementType).atom().Map
	for i, name := range list.Keys {
		if i > 0 {
			key = append(key, ',')
		}
		switch value := item.Member(name); {
		case fields == nil || item.Kind() != jsondoc.Object || value.Kind() == jsondoc.Null || value.Kind() >= jsondoc.Array:
			return "", errNoKey
		case value.Kind() == jsondoc.String:
			key = strconv.AppendQuote(key, value.Text())
		case value.IsSet():
			key = value.AppendJSON(key)
		default:
			if field, _ := fields.FindField(name); field.Default != nil {
				key = fmt.Appendf(key, "%#v", field.Default)
			}
		}
	}
	if len(key) < len(list.Keys) {
		return "", errNoKey
	}
	return string(key), nil
}
