package gatekeeper

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/native"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/parameters"
	"github.com/gavel-policy/gavel/rules/gatekeeper/internal/rego"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/choice"
)

const (
	admissionTarget = "admission.k8s." + domain
	regoEngine      = "Rego"
	nativeEngine    = "K8sNativeValidation"
)

var (
	crdSpecPath = specPath.Child("crd", "spec")
	targetPath  = specPath.Child("targets").Index(0)
)

type templateSpec struct {
	CRD struct {
		Spec struct {
			Names      apiextensionsv1.CustomResourceDefinitionNames `json:"names"`
			Validation struct {
				OpenAPIV3Schema json.RawMessage `json:"openAPIV3Schema"`
				LegacySchema    *bool           `json:"legacySchema"`
			} `json:"validation"`
		} `json:"spec"`
	} `json:"crd"`
	Targets []target `json:"targets"`
}

type target struct {
	Target     string                         `json:"target"`
	Rego       string                         `json:"rego"`
	Libs       []string                       `json:"libs"`
	Code       []code                         `json:"code"`
	Operations []registrationv1.OperationType `json:"operations"`
}

type code struct {
	Engine string          `json:"engine"`
	Source json.RawMessage `json:"source"`
}

// program is what either engine can tell of a template.
type program interface {
	ReadsNamespace() bool
	ReadsUser() bool
	ReadsOperation() bool
	SpellsOut(operation string) bool
}

// compiledTemplate is all that follows from a template's own name and spec. It is immutable.
type compiledTemplate struct {
	errs, warnings field.ErrorList

	// The rest is set if there are no errors. The program is one of the two that follow it.
	program
	rego   *rego.Program
	native *native.Program
	schema *parameters.Schema
	// operations is empty unless the template lists them.
	operations []registrationv1.OperationType
}

// template is a ConstraintTemplate in one policy set.
type template struct {
	document
	*compiledTemplate
	// inventory is nil until a Constraint in Rego needs it.
	inventory *rego.Inventory
}

func constraintKindOf(template document) string {
	return template.Text("spec", "crd", "spec", "names", "kind")
}

// loadTemplates returns the templates by the kind that they define, those with mistakes too.
func (l *loader) loadTemplates(cache *templateCache) map[string]*template {
	templates := map[string]*template{}
	for i, compiled := range cache.compile(l.byGroup[templatesGroup], l.environment.CEL.KubernetesVersion, l.compileTemplate) {
		source := l.byGroup[templatesGroup][i]
		l.warn(source, compiled.warnings...)
		if kind := constraintKindOf(source); !l.refuse(source, compiled.errs...) || templates[kind] == nil {
			templates[kind] = &template{document: source, compiledTemplate: compiled}
		}
	}
	return templates
}

func (l *loader) compileTemplate(source document) *compiledTemplate {
	t := &compiledTemplate{}
	var spec templateSpec
	if !t.note(decodeLeniently(source.root().Member("spec"), &spec, specPath)) {
		return t
	}
	switch kind := spec.CRD.Spec.Names.Kind; {
	case kind == "":
		t.errs = append(t.errs, field.Required(crdSpecPath.Child("names", "kind"), ""))
	case source.Name() != strings.ToLower(kind):
		t.errs = append(t.errs, field.Invalid(namePath, source.Name(), fmt.Sprintf("must be the kind in lower case, %q", strings.ToLower(kind))))
	}
	var errs field.ErrorList
	t.schema, errs = parameters.Compile(source.root().Get("spec", "crd", "spec", "validation", "openAPIV3Schema"),
		ptr.Deref(spec.CRD.Spec.Validation.LegacySchema, source.Kind().Version != "v1"), crdSpecPath.Child("validation", "openAPIV3Schema"))
	t.errs = append(t.errs, errs...)
	if len(spec.Targets) != 1 {
		t.errs = append(t.errs, strictjson.Mistake(specPath.Child("targets"), fmt.Sprintf("must have one entry, not %d", len(spec.Targets))))
		return t
	}
	target := &spec.Targets[0]
	t.errs = append(t.errs, choice.Check(targetPath.Child("target"), target.Target, admissionTarget)...)
	t.compileCode(target, source.root().Get("spec", "targets").At(0).Member("code"), l.celEnvironment)
	t.setOperations(target.Operations)
	return t
}

// decodeLeniently only warns of unknown fields, where Gatekeeper passes over them.
func decodeLeniently[T any](value jsondoc.Value, into *T, path *field.Path) (errs, warnings field.ErrorList) {
	for _, err := range strictjson.Decode(value, into, path) {
		if strings.HasPrefix(err.Detail, "unknown field") {
			err.Detail = "has no effect: " + err.Detail
			warnings = append(warnings, err)
		} else {
			errs = append(errs, err)
		}
	}
	return errs, warnings
}

// note reports whether there are no errors among these.
func (t *compiledTemplate) note(errs, warnings field.ErrorList) bool {
	t.errs, t.warnings = append(t.errs, errs...), append(t.warnings, warnings...)
	return len(errs) == 0
}

// compileCode compiles the one engine that Gatekeeper would run.
func (t *compiledTemplate) compileCode(target *target, written jsondoc.Value, environment func() (*celenv.Environment, error)) {
	sourceOf := func(engine string) (jsondoc.Value, *field.Path) {
		if i := slices.IndexFunc(target.Code, func(c code) bool { return c.Engine == engine }); i >= 0 {
			return written.At(i).Member("source"), targetPath.Child("code").Index(i).Child("source")
		}
		return jsondoc.Value{}, nil
	}
	var errs field.ErrorList
	if value, path := sourceOf(nativeEngine); path != nil {
		var source native.Source
		if celEnvironment, err := environment(); err != nil {
			errs = field.ErrorList{strictjson.Mistake(path, err.Error())}
		} else if t.note(decodeLeniently(value, &source, path)) {
			t.native, errs = native.Compile(source, path, celEnvironment)
			if len(source.Validations) == 0 {
				t.warnings = append(t.warnings, strictjson.Mistake(path.Child("validations"), "there are none, so the template allows everything"))
			}
		}
		t.program, t.errs = t.native, append(t.errs, errs...)
		return
	}
	var source rego.Source
	switch value, path := sourceOf(regoEngine); {
	case target.Rego != "":
		t.rego, errs = rego.Compile(rego.Source{Rego: target.Rego, Libs: target.Libs}, targetPath)
	case path == nil:
		errs = field.ErrorList{strictjson.Mistake(targetPath, fmt.Sprintf("has no rego, and no code whose engine is %s or %s", regoEngine, nativeEngine))}
	case t.note(decodeLeniently(value, &source, path)):
		t.rego, errs = rego.Compile(source, path)
	}
	t.program, t.errs = t.rego, append(t.errs, errs...)
}
