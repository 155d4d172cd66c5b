package cel

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/fieldpath"
	"github.com/gavel-policy/gavel/internal/jsondoc"
	"github.com/gavel-policy/gavel/internal/strictjson"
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

// item is one element of a list, or one entry of a map, that a validation is run for.
type item struct {
	// field is the path within the pod, or within the object.
	field string
	key   ref.Val
	value jsondoc.Value
}

func (b *builder) parsePath(text string, at *field.Path) fieldpath.Path {
	path, err := fieldpath.Parse(text)
	if err != nil {
		b.refuse(strictjson.Mistake(at, err.Error()))
	}
	return path
}

// anchored makes a path that the user wrote start at the pod, or at the object. A pod spec has no
// field named metadata or spec, so those can only be the pod's.
func (b *builder) anchored(text string) string {
	first, _, _ := strings.Cut(text, ".")
	if !b.onPodSpec || first == "metadata" || first == "spec" {
		return text
	}
	return strings.TrimSuffix("spec."+text, ".")
}

// compileForEach returns the paths of the lists and maps to go through.
func (b *builder) compileForEach(texts paths, at *field.Path) (collections []fieldpath.Path) {
	for _, text := range texts {
		path := b.parsePath(b.anchored(strings.TrimSuffix(text, "[*]")), at)
		switch position := slices.Index(path, allContainers); {
		case b.onPodSpec && position == 1:
			for _, list := range containerLists {
				collections = append(collections, slices.Concat(path[:1], fieldpath.Path{list}, path[2:]))
			}
		case position == 0:
			b.refuse(field.Invalid(at, text, "allContainers needs appliesTo: podSpec"))
		default:
			collections = append(collections, path)
		}
	}
	return collections
}

// itemsOf gives nothing for a collection that is absent.
func itemsOf(root jsondoc.Value, collections []fieldpath.Path) (items []item, err error) {
	for _, collection := range collections {
		collection.Visit(root, func(at string, value jsondoc.Value) {
			if value.Kind() < jsondoc.Array {
				err = fmt.Errorf("forEach needs a list or a map at %s", at)
			}
			for i, element := range value.Children() {
				var key ref.Val = types.Int(i)
				if value.Kind() == jsondoc.Object {
					key = types.String(element.Key())
				}
				items = append(items, item{fmt.Sprintf("%s[%v]", at, key), key, element})
			}
		})
	}
	return items, err
}
