package defaults

import (
	"encoding/json"
	"reflect"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// maxDecodedValues bounds the memory of defaulting an edit: an empty container takes 3 bytes as JSON, and 400 in Go.
// A larger edit gets its defaults from the API server, after the last mutation.
const maxDecodedValues = 100_000

// standsAlone reports whether a field's defaults, and those of each of its items, depend only on the scalars
// of the structs above it, while nothing else's depend on it. It is then left out unless it is edited.
// That is so for the parts that make an object large.
func standsAlone(parent reflect.Type, field reflect.StructField) bool {
	t := field.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if kind := t.Kind(); kind != reflect.Struct && kind != reflect.Slice && kind != reflect.Map {
		return false
	}
	switch parent {
	case reflect.TypeFor[metav1.ObjectMeta](), reflect.TypeFor[corev1.Pod](), reflect.TypeFor[corev1.PodSpec](), reflect.TypeFor[corev1.Container](), reflect.TypeFor[corev1.EphemeralContainerCommon]():
		return true
	default:
		return false
	}
}

// partial decodes into an object's Go type what an edit changed, and what the defaults of that depend on.
type partial struct {
	root reflect.Type
	// onlyMetadata leaves out the rest of the object, and wholePod nothing of a Pod's spec.
	onlyMetadata, wholePod bool
	// wholeLabels is for the kinds whose defaults read or set labels.
	wholeLabels bool
	values      int
}

var specName = jsondoc.NameOf("spec")

func newPartial(e Edit, root reflect.Type) *partial {
	takesTemplateLabels := root == reflect.TypeFor[batchv1.Job]() || root == reflect.TypeFor[corev1.ReplicationController]()
	p := &partial{
		root: root, onlyMetadata: !takesTemplateLabels && e.Before.Len() == e.After.Len(),
		wholeLabels: takesTemplateLabels || root == reflect.TypeFor[corev1.Namespace](),
	}
	for i, member := range e.After.Children() {
		p.onlyMetadata = p.onlyMetadata && (member.Key() == "metadata" || e.child(i).isNone())
	}
	if spec := e.member(specName); root == reflect.TypeFor[corev1.Pod]() && !p.onlyMetadata {
		p.wholePod = spec.After.Member("resources").IsSet() || !spec.After.Member("hostNetwork").Equal(spec.Before.Member("hostNetwork"))
	}
	return p
}

// isSparse reports whether a member is left out unless it is edited, and so are its items.
func (p *partial) isSparse(parent *shape, m *member) bool {
	if p.onlyMetadata && parent.goType == p.root {
		return m.key != "metadata"
	}
	if parent.goType == reflect.TypeFor[metav1.ObjectMeta]() {
		return m.alone && (!p.wholeLabels || m.key != "labels")
	}
	return m.alone && !p.wholePod
}

func (e Edit) isLeftOut(sparse bool) bool { return sparse && e.After.IsSet() && e.isNone() }

// decode fails on a value of the wrong type, and past maxDecodedValues.
func (p *partial) decode(e Edit, into reflect.Value, sparse bool) bool {
	if p.values++; !e.After.IsSet() || p.values > maxDecodedValues {
		return p.values <= maxDecodedValues
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch s := shapeOf(into.Type()); {
	case s.isScalar():
		return decodeScalar(e.After, into)
	case into.Kind() == reflect.Struct:
		for i := range s.members {
			m := &s.members[i]
			if after := e.After.Named(m.name); after.IsSet() {
				field, sparse := Edit{e.Before.Named(m.name), after}, p.isSparse(s, m)
				if !field.isLeftOut(sparse) && !p.decode(field, into.FieldByIndex(m.index), sparse) {
					return false
				}
			}
		}
		return true
	default:
		return p.decodeChildren(e, into, sparse)
	}
}

func (p *partial) decodeChildren(e Edit, into reflect.Value, sparse bool) bool {
	var key, element reflect.Value
	if into.Kind() == reflect.Map {
		key, element = reflect.New(into.Type().Key()).Elem(), reflect.New(into.Type().Elem()).Elem()
		into.Set(reflect.MakeMap(into.Type()))
	} else {
		into.Set(reflect.MakeSlice(into.Type(), 0, 0))
	}
	for i := range e.After.Len() {
		child := e.child(i)
		if child.isLeftOut(sparse) {
			continue
		}
		if into.Kind() == reflect.Slice {
			into.Grow(1)
			into.SetLen(into.Len() + 1)
			element = into.Index(into.Len() - 1)
		}
		if element.SetZero(); !p.decode(child, element, false) {
			return false
		}
		if into.Kind() == reflect.Map {
			key.SetString(child.After.Key())
			into.SetMapIndex(key, element)
		}
	}
	return true
}

// decodeScalar reports whether the value fits.
func decodeScalar(value jsondoc.Value, into reflect.Value) bool {
	switch kind := value.Kind(); {
	case kind == jsondoc.String && into.Kind() == reflect.String:
		into.SetString(value.Text())
	case kind == jsondoc.Bool && into.Kind() == reflect.Bool:
		into.SetBool(value.Bool())
	case kind == jsondoc.Int && into.CanInt() && !into.OverflowInt(value.Int()):
		into.SetInt(value.Int())
	case into.Type() == reflect.TypeFor[resource.Quantity]() && isHugeQuantity(value.Text()):
		return false
	default:
		if custom, isCustom := into.Addr().Interface().(json.Unmarshaler); isCustom {
			return custom.UnmarshalJSON(value.AppendJSON(nil)) == nil
		}
		return utiljson.Unmarshal(value.AppendJSON(nil), into.Addr().Interface()) == nil
	}
	return true
}
