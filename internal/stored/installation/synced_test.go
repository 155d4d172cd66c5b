package installation_test

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

func TestAFullListOfBrokenObjectsKeepsNoOtherFromBeingReady(t *testing.T) {
	replica := &installation.Synced{Digest: "d", Revision: "r", Ineffective: slices.Repeat([]types.UID{"a"}, installation.MaxIneffective)}
	object := &policyapi.Object{ObjectMeta: metav1.ObjectMeta{UID: "z"}}
	if !replica.Enforces(object, "1", "d", "r") {
		t.Error("a replica with the same objects and revision does not enforce it")
	}
	if replica.Enforces(object, "1", "d", "other") {
		t.Error("a replica with another revision may have refused it")
	}
}
