package policyapi

import (
	"fmt"
	"math/rand/v2"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestOneNamespaceCannotFillTheSavedVersions(t *testing.T) {
	versions := map[types.UID]*Object{}
	for namespace, size := range map[string]int{"": 1 << 10, "small": 1 << 10, "large": 1 << 20} {
		noise := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		versions[types.UID(namespace)] = &Object{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: fmt.Appendf(nil, `"%x"`, noise)}
	}
	if FitSaved(versions); len(versions) != 2 || versions["large"] != nil {
		t.Errorf("%d versions are left, want all but the large one", len(versions))
	}
}
