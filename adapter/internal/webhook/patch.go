package webhook

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Parsed, an object can take ten times its size, so those over hugeBytes take turns. Only a few are ever in flight.
const hugeBytes = 8 << 20

var huge sync.Mutex

// attachPatch adds the decision's patch once it is known to work. A patch that the API server
// cannot use fails the request even under a failure policy of Ignore.
func attachPatch(response *admissionv1.AdmissionResponse, admission *gavelv1.Admission, decision *gavelv1.Decision) error {
	if !decision.GetAllowed() || decision.GetJsonPatch() == "" {
		return nil
	}
	if err := tryPatch(decision.GetJsonPatch(), admission); err != nil {
		return fmt.Errorf("the patch of decision %s is unusable: %w", decision.GetId(), err)
	}
	response.Patch, response.PatchType = []byte(decision.GetJsonPatch()), new(admissionv1.PatchTypeJSONPatch)
	return nil
}

// tryPatch refuses what the API server would. Only built-in kinds have types to break.
func tryPatch(text string, admission *gavelv1.Admission) error {
	if admission.GetObject() == nil {
		return errors.New("the request has no object")
	}
	if len(admission.GetObject().GetJson()) > hugeBytes {
		huge.Lock()
		defer huge.Unlock()
		// One such allocation on top of the last one's garbage could overshoot the memory limit.
		runtime.GC()
	}
	original, patched, err := jsonpatch.ApplyText(admission.GetObject().GetJson(), text)
	if err != nil {
		return err
	}
	kind := schema.FromAPIVersionAndKind(admission.GetTarget().GetKind().GetApiVersion(), admission.GetTarget().GetKind().GetKind())
	if !defaults.IsBuiltIn(kind) {
		return nil
	}
	if mistake := (defaults.Edit{Before: original.Root(), After: patched.Root()}).CheckTypes(kind); mistake != nil {
		return mistake
	}
	return nil
}
