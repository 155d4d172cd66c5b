package cel

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// findByName gives null for a null or empty name.
func (l *lookup) findByName(e *evaluation, query rules.Query, key ref.Val) (ref.Val, error) {
	name, isText := key.(types.String)
	if !isText && key != types.NullValue {
		return nil, fmt.Errorf("the name must be a string, not a %s", key.Type().TypeName())
	}
	query.Name = string(name)
	object, err := findOne(e.Request, query)
	if err != nil {
		return nil, err
	}
	return l.project(e.input.Meter, object)
}

func findOne(request *rules.Request, query rules.Query) (*rules.Object, error) {
	if query.Fresh {
		return request.GetFresh(query.Kind, query.Namespace, query.Name)
	}
	return request.Get(query.Kind, query.Namespace, query.Name)
}

// findOwner gives null unless the object has a controller of the lookup's kind, and that very one still exists.
func (l *lookup) findOwner(e *evaluation, query rules.Query, owned ref.Val) (ref.Val, error) {
	content, isObject := owned.Value().(map[string]any)
	if !isObject && owned != types.NullValue {
		return nil, fmt.Errorf("ownerOf must give an object or null, not a %s", owned.Type().TypeName())
	}
	controller := metav1.GetControllerOfNoCopy(&unstructured.Unstructured{Object: content})
	if controller == nil || schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).GroupKind() != query.Kind.GroupKind() {
		return types.NullValue, nil
	}
	query.Name = controller.Name
	owner, err := findOne(e.Request, query)
	if err != nil {
		return nil, err
	}
	// Manifests on disk have no uid to compare.
	if uid := owner.Text("metadata", "uid"); uid != "" && controller.UID != "" && uid != string(controller.UID) {
		return types.NullValue, nil
	}
	return l.project(e.input.Meter, owner)
}

// findByLabels takes a map of labels, a LabelSelector, or a selector in kubectl's syntax.
func (l *lookup) findByLabels(e *evaluation, query rules.Query, key ref.Val) (ref.Val, error) {
	selector, err := selectorOf(key)
	if err != nil {
		return nil, fmt.Errorf("byLabels must give a map of labels or a selector: %w", err)
	}
	query.LabelSelector = selector.String()
	return l.findAll(e, query)
}

func selectorOf(key ref.Val) (labels.Selector, error) {
	if text, isText := key.(types.String); isText {
		return labels.Parse(string(text))
	}
	if _, isMap := key.(traits.Mapper); !isMap {
		return nil, fmt.Errorf("got a %s", key.Type().TypeName())
	}
	if content, _ := key.Value().(map[string]any); isLabelSelector(content) {
		var selector metav1.LabelSelector
		if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, &selector, true); err != nil {
			return nil, err
		}
		return metav1.LabelSelectorAsSelector(&selector)
	}
	pairs, err := key.ConvertToNative(reflect.TypeFor[map[string]string]())
	if err != nil {
		return nil, err
	}
	return labels.ValidatedSelectorFromSet(pairs.(map[string]string))
}

// isLabelSelector tells one from a map of labels, whose values are all strings.
func isLabelSelector(content map[string]any) bool {
	_, hasLabels := content["matchLabels"].(map[string]any)
	_, hasExpressions := content["matchExpressions"].([]any)
	return hasLabels || hasExpressions
}

// findByPath takes one value or a list of them.
func (l *lookup) findByPath(e *evaluation, query rules.Query, key ref.Val) (ref.Val, error) {
	list, isList := key.(traits.Lister)
	if !isList {
		list = types.NewRefValList(types.DefaultTypeAdapter, []ref.Val{key})
	}
	var values []string
	for each := list.Iterator(); each.HasNext() == types.True; {
		switch value := each.Next().(type) {
		case types.String, types.Int, types.Uint, types.Bool:
			values = append(values, fmt.Sprint(value.Value()))
		case types.Double:
			values = append(values, strconv.FormatFloat(float64(value), 'f', -1, 64))
		default:
			return nil, fmt.Errorf("values must be strings, numbers or booleans, not a %s", value.Type().TypeName())
		}
	}
	if len(values) == 0 {
		return types.NewRefValList(types.DefaultTypeAdapter, nil), nil
	}
	query.Having.Values = slices.Compact(slices.Sorted(slices.Values(values)))
	return l.findAll(e, query)
}

func (l *lookup) findAll(e *evaluation, query rules.Query) (ref.Val, error) {
	found, err := e.Request.Find(query)
	objects := make([]ref.Val, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		objects[i], err = l.project(e.input.Meter, found[i])
	}
	return types.NewRefValList(types.DefaultTypeAdapter, objects), err
}

// project leaves out the fields that only the rule's other lookups declare.
func (l *lookup) project(meter *celenv.Meter, object *rules.Object) (ref.Val, error) {
	if l.projection != nil && object != nil {
		if err := meter.Spend(float64(len(object.JSON())) * celenv.ToScan); err != nil {
			return nil, err
		}
		text, err := l.projection.Apply(l.read.Kind.GroupVersion().String(), l.read.Kind.Kind, []byte(object.JSON()))
		if err != nil {
			return nil, err
		}
		if object, err = rules.ParseObject(text); err != nil {
			return nil, err
		}
	}
	if err := meter.SpendToConvert((*jsondoc.Document)(object).Root()); err != nil {
		return nil, err
	}
	return celenv.Value(object), nil
}
