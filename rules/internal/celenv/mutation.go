package celenv

import (
	"github.com/google/cel-go/cel"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/rules/internal/patch"
)

// Mutation is a compiled JSONPatch or ApplyConfiguration.
type Mutation struct {
	Type       registrationv1.PatchType
	Expression *Expression
}

// Mutation compiles a mutation.
func (c *Compiler) Mutation(source registrationv1.Mutation, path *field.Path, declarations Declarations) Mutation {
	declarations.Patches = true
	mutation := Mutation{Type: source.PatchType}
	jsonPatch, apply := path.Child("jsonPatch"), path.Child("applyConfiguration")
	because := "when patchType is " + string(source.PatchType)
	switch source.PatchType {
	case registrationv1.PatchTypeJSONPatch:
		if source.ApplyConfiguration != nil {
			c.Errs = append(c.Errs, field.Forbidden(apply, because))
		}
		if source.JSONPatch == nil {
			c.Errs = append(c.Errs, field.Required(jsonPatch, because))
			break
		}
		mutation.Expression = c.Compile(source.JSONPatch.Expression, jsonPatch.Child("expression"), declarations, cel.ListType(cel.ObjectType("JSONPatch")))
	case registrationv1.PatchTypeApplyConfiguration:
		if source.JSONPatch != nil {
			c.Errs = append(c.Errs, field.Forbidden(jsonPatch, because))
		}
		if source.ApplyConfiguration == nil {
			c.Errs = append(c.Errs, field.Required(apply, because))
			break
		}
		mutation.Expression = c.Compile(source.ApplyConfiguration.Expression, apply.Child("expression"), declarations, cel.ObjectType("Object"))
		patch.Prepare()
	default:
		c.Errs = append(c.Errs, field.NotSupported(path.Child("patchType"), source.PatchType,
			[]registrationv1.PatchType{registrationv1.PatchTypeApplyConfiguration, registrationv1.PatchTypeJSONPatch}))
	}
	return mutation
}
