package webhook

import (
	"errors"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// attachPatch adds the decision's patch once it is known to work. A patch that the API server
// cannot use fails the request even under a failure policy of Ignore.
func attachPatch(response *admissionv1.AdmissionResponse, admission *gavelv1.Admission, decision *gavelv1.Decision) error {
	if !decision.GetAllowed() || decision.GetJsonPatch() == "" {
		return nil
	}
	patch := []byte(decision.GetJsonPatch())
	if err := tryPatch(patch, admission); err != nil {
		return fmt.Errorf("the patch of decision %s is unusable: %w", decision.GetId(), err)
	}
	response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	return nil
}

// tryPatch does what the API server will, with the same library.
func tryPatch(patch []byte, admission *gavelv1.Admission) error {
	if admission.GetObject() == nil {
		return errors.New("the request has no object")
	}
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return err
	}
	original := []byte(admission.GetObject().GetJson())
	patched, err := operations.Apply(original)
	if err != nil {
		return err
	}
	kind := admission.GetTarget().GetKind()
	if err := checkTypes(kind, patched); err != nil && checkTypes(kind, original) == nil {
		return err
	}
	return nil
}

// checkTypes decodes an object of a built-in kind. Other kinds have no types to break.
func checkTypes(kind *gavelv1.Kind, object []byte) error {
	builtIn := schema.FromAPIVersionAndKind(kind.GetApiVersion(), kind.GetKind())
	if !scheme.Scheme.Recognizes(builtIn) {
		return nil
	}
	typed, err := scheme.Scheme.New(builtIn)
	if err != nil {
		return err
	}
	return json.Unmarshal(object, typed)
}
