package policyapi

import (
	"fmt"
	"strings"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// IsLoaded reports whether an object's current version serves. It does if the server has nothing to say of it.
func IsLoaded(object *gavelv1.SyncedObject) bool {
	reason := object.GetReason()
	return reason == gavelv1.SyncedObject_REASON_UNSPECIFIED || reason == gavelv1.SyncedObject_REASON_NO_SUCH_RULE
}

// DescribeRefusal says what is wrong with an object that is not loaded, and what serves in its place.
func DescribeRefusal(object *gavelv1.SyncedObject) string {
	outcome := "is not enforced"
	if generation := object.GetEnforcedGeneration(); generation > 0 {
		outcome = fmt.Sprintf("is enforced as it was in generation %d", generation)
	}
	return fmt.Sprintf("%s %s %s: %s", object.GetKind(), QualifiedName(object.GetNamespace(), object.GetName()), outcome, strings.Join(object.GetProblems(), "; "))
}
