package unsent

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

func TestKubernetesExemptsTheSameResources(t *testing.T) {
	for _, resource := range kinds.All() {
		request := admission.NewAttributesRecord(nil, nil, resource.GroupVersionKind(), "", "", resource.GroupResource().WithVersion(resource.Version), "", admission.Create, nil, false, nil)
		if why, exempt := Why(resource.GroupResource()), rules.IsExemptAdmissionConfigurationResource(request); strings.HasPrefix(why, "Kubernetes") != exempt {
			t.Errorf("%s: got %q, and exempt in the API server is %t", resource.GroupResource(), why, exempt)
		}
	}
}

func TestWhatGavelLeavesOut(t *testing.T) {
	for name, want := range map[string]bool{
		"leases.coordination.k8s.io": true, "tokenreviews.authentication.k8s.io": true, "*.gavel.dev": true,
		"*.coordination.k8s.io": false, "leasecandidates.coordination.k8s.io": false, "leases.example.com": false, "roles.rbac.authorization.k8s.io": false,
	} {
		if why := Why(schema.ParseGroupResource(name)); (why != "") != want {
			t.Errorf("%s: got %q", name, why)
		}
	}
}
