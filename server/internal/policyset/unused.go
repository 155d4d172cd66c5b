package policyset

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
)

// foreignLanguages has other engines' admission policies, by API group. No kinds means all of the group's.
var foreignLanguages = map[string]struct {
	engine string
	kinds  []string
}{
	"kyverno.io":                        {engine: "Kyverno"},
	"policies.kyverno.io":               {engine: "Kyverno"},
	"json.kyverno.io":                   {engine: "Kyverno"},
	"templates.gatekeeper.sh":           {engine: "Gatekeeper"},
	"constraints.gatekeeper.sh":         {engine: "Gatekeeper"},
	"mutations.gatekeeper.sh":           {engine: "Gatekeeper"},
	"expansion.gatekeeper.sh":           {engine: "Gatekeeper"},
	"policies.kubewarden.io":            {"Kubewarden", []string{"AdmissionPolicy", "AdmissionPolicyGroup", "ClusterAdmissionPolicy", "ClusterAdmissionPolicyGroup"}},
	"policy.jspolicy.com":               {"jsPolicy", []string{"JsPolicy", "JsPolicyBundle"}},
	"api.kubemod.io":                    {"KubeMod", []string{"ModRule"}},
	"policy.sigstore.dev":               {"Sigstore's policy controller", []string{"ClusterImagePolicy"}},
	"portieris.cloud.ibm.com":           {"Portieris", []string{"ClusterImagePolicy", "ImagePolicy"}},
	"pac.weave.works":                   {"Weave Policy Engine", []string{"Policy"}},
	"neuvector.com":                     {"NeuVector", []string{"NvAdmissionControlSecurityRule"}},
	"policy.open-cluster-management.io": {"Open Cluster Management", []string{"Policy", "ConfigurationPolicy"}},
	"security.openshift.io":             {"OpenShift", []string{"SecurityContextConstraints"}},
	"policy":                            {"Kubernetes before 1.25", []string{"PodSecurityPolicy"}},
	"extensions":                        {"Kubernetes before 1.16", []string{"PodSecurityPolicy"}},
}

// checkUnusedObjects finds what was put among the policies in the belief that it would do something there.
func (l *loader) checkUnusedObjects() {
	kindPath := field.NewPath("kind")
	for _, source := range l.others {
		kind := source.object.Kind()
		if source.isDefinition() || slices.Contains(l.paramKinds, kind) {
			continue
		}
		language, isForeign := foreignLanguages[kind.Group]
		switch version := l.paramVersion(kind.GroupKind()); {
		case version != "":
			l.warn(source, strictjson.Mistake(field.NewPath("apiVersion"), fmt.Sprintf("has no effect: policies take this kind as params in %s; write it in that version", version)))
		case isForeign && (language.kinds == nil || slices.Contains(language.kinds, kind.Kind)):
			l.refuseIfStrict(source, strictjson.Mistake(kindPath, fmt.Sprintf(
				"has no effect: it is a policy for %s, which Gavel does not run; write it as a Rule or an admission policy, or take it out of the policy set", language.engine)))
		default:
			l.warn(source, strictjson.Mistake(kindPath,
				"has no effect: it is no policy, and no policy takes this kind as params; take it out of the policy set, or give it with --state if rules look it up"))
		}
	}
}

// paramVersion returns a version in which a policy takes the kind as params, or "".
func (l *loader) paramVersion(kind schema.GroupKind) (version string) {
	for _, taken := range l.paramKinds {
		if taken.GroupKind() == kind {
			version = max(version, taken.Version)
		}
	}
	return version
}
