package defaults

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

func (c *CRD) schemaOf(e Edit) *schema.Structural {
	return c.versions[e.Before.Member("apiVersion").Text()].schema
}

// CheckTypes names the first value of an edit that is not of the schema's type.
func (c *CRD) CheckTypes(e Edit) *Error { return e.checkSchemaTypes(c.schemaOf(e)) }

func (e Edit) checkSchemaTypes(s *schema.Structural) *Error {
	switch kind := e.After.Kind(); {
	case s == nil:
		return nil
	case kind == jsondoc.Object && s.Type == "object", kind == jsondoc.Array && s.Type == "array":
		return e.firstMistake(func(child Edit) *Error { return child.checkSchemaTypes(e.childSchema(s, child)) })
	case s.Type == "" && !s.XIntOrString:
		return nil
	default:
		return checkSchemaType(e.After.Untyped(), s)
	}
}

func (e Edit) childSchema(parent *schema.Structural, child Edit) *schema.Structural {
	if e.After.Kind() == jsondoc.Array {
		return parent.Items
	}
	return memberSchema(parent, child.After.Key())
}

// SetDefaultsAfter is SetDefaults in a draft of what an edit gave. An API server does it after each mutation.
func (c *CRD) SetDefaultsAfter(e Edit, draft *jsondoc.Draft) {
	e.setSchemaDefaults(c.schemaOf(e), draft)
}

func (e Edit) setSchemaDefaults(s *schema.Structural, draft *jsondoc.Draft) {
	if s == nil {
		return
	}
	if e.After.Kind() == jsondoc.Null && !s.Nullable && s.Default.Object != nil {
		draft.Set(defaultOf(s))
	}
	var missing []string
	for key := range s.Properties {
		if s.Properties[key].Default.Object != nil && e.After.Kind() == jsondoc.Object && e.After.Member(key).Kind() == jsondoc.Absent {
			missing = append(missing, key)
		}
	}
	slices.Sort(missing)
	for _, key := range missing {
		draft.Member(key).Set(defaultOf(memberSchema(s, key)))
	}
	for i := range e.After.Len() {
		switch child := e.child(i); {
		case child.isNone():
		case e.After.Kind() == jsondoc.Array:
			child.setSchemaDefaults(s.Items, draft.Item(i))
		default:
			child.setSchemaDefaults(e.childSchema(s, child), draft.Member(child.After.Key()))
		}
	}
}

func defaultOf(s *schema.Structural) jsondoc.Value {
	value := runtime.DeepCopyJSONValue(s.Default.Object)
	defaulting.Default(value, s)
	return encode(value)
}
