package cel

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
)

// allContainers, at the start of a path in the pod spec, stands for each of containerLists.
const allContainers = "allContainers"

var containerLists = []string{"initContainers", "containers", "ephemeralContainers"}

// paths is one path or a list of them.
type paths []string

func (p *paths) UnmarshalJSON(text []byte) error {
	var one string
	if json.Unmarshal(text, &one) == nil {
		*p = paths{one}
	} else if json.Unmarshal(text, (*[]string)(p)) != nil {
		return errors.New("must be a path or a list of paths")
	}
	return nil
}

// item is one element of a list, or one entry of a map, that a validation or a mutation is run for.
type item struct {
	// collection leads from root, which is the pod or the object, to the list or map.
	root       jsondoc.Value
	collection fieldpath.Path
	key        ref.Val
	value      jsondoc.Value
	// converted is value as CEL sees it, once an expression has asked.
	converted ref.Val
}

// field puts the item's own path before one that starts at it.
func (i *item) field(below string) string {
	if i.collection == nil {
		return below
	}
	if below != "" && below[0] != '[' {
		below = "." + below
	}
	return fmt.Sprintf("%s[%v]%s", i.collection.Field(i.root), i.key, below)
}

func (i *item) path() fieldpath.Path {
	if i.collection == nil {
		return nil
	}
	return append(slices.Clip(i.collection), fmt.Sprint(i.key))
}

func (b *builder) parsePath(text string, at *field.Path) fieldpath.Path {
	path, err := fieldpath.Parse(text)
	if err != nil {
		b.addErrors(strictjson.Mistake(at, err.Error()))
	}
	return path
}

// absolutePath makes a path that the user wrote start at the pod, or at the object. A pod spec has no
// field named metadata or spec, so those can only be the pod's.
func (b *builder) absolutePath(text string) string {
	first, _, _ := strings.Cut(text, ".")
	if !b.onPodSpec || first == "metadata" || first == "spec" {
		return text
	}
	return strings.TrimSuffix("spec."+text, ".")
}

// compileForEach returns the paths of the lists and maps to go through.
func (b *builder) compileForEach(texts paths, at *field.Path) (collections []fieldpath.Path) {
	if len(texts) > 0 && b.onlyDeletes {
		b.addErrors(field.Forbidden(at, "the rule matches only DELETE, which has no object to go through: use all() on oldObject"))
	}
	for _, text := range texts {
		path := b.parsePath(b.absolutePath(strings.TrimSuffix(text, "[*]")), at)
		switch position := slices.Index(path, allContainers); {
		case b.onPodSpec && position == 1:
			for _, list := range containerLists {
				collections = append(collections, slices.Concat(path[:1], fieldpath.Path{list}, path[2:]))
			}
		case position == 0:
			b.addErrors(field.Invalid(at, text, "allContainers needs appliesTo: podSpec"))
		default:
			collections = append(collections, path)
		}
	}
	return collections
}

// itemsOf gives nothing for a collection that is absent, and one empty item for no collections at all.
func itemsOf(root jsondoc.Value, collections []fieldpath.Path) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		if len(collections) == 0 {
			yield(item{}, nil)
		}
		for _, pattern := range collections {
			for _, collection := range pattern.Expand(root) {
				if !yieldItems(root, collection, yield) {
					return
				}
			}
		}
	}
}

func yieldItems(root jsondoc.Value, collection fieldpath.Path, yield func(item, error) bool) (more bool) {
	value := collection.Get(root)
	if value.Kind() < jsondoc.Array {
		return yield(item{}, fmt.Errorf("forEach needs a list or a map at %s", collection.Field(root)))
	}
	for i, element := range value.Children() {
		var key ref.Val = types.Int(i)
		if value.Kind() == jsondoc.Object {
			key = types.String(element.Key())
		}
		if !yield(item{root: root, collection: collection, key: key, value: element}, nil) {
			return false
		}
	}
	return true
}
