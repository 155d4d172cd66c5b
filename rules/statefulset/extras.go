package statefulset

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/rules"
)

// maxNameLength leaves room, in a label value of 63 characters, for a dash and a revision hash of 10.
const maxNameLength = 52

// checkExtras finds mistakes that the API server accepts, and that no update can mend.
func checkExtras(set *appsv1.StatefulSet) (findings []rules.Finding) {
	if len(set.Name) > maxNameLength {
		findings = append(findings, rules.Finding{Code: "TooLong", Field: "metadata.name", Message: fmt.Sprintf(
			"has %d characters; past %d the pods' controller-revision-hash label may not fit, and then no pod is created", len(set.Name), maxNameLength)})
	}
	claims := sets.New[string]()
	for i := range set.Spec.VolumeClaimTemplates {
		name := set.Spec.VolumeClaimTemplates[i].Name
		if claims.Has(name) {
			findings = append(findings, rules.Finding{
				Code: "Duplicate", Field: specPath("volumeClaimTemplates").Index(i).Child("metadata", "name").String(),
				Message: fmt.Sprintf("an earlier claim template is also named %q, and only the last becomes a claim", name),
			})
		}
		claims.Insert(name)
	}
	for i, volume := range set.Spec.Template.Spec.Volumes {
		if claims.Has(volume.Name) {
			findings = append(findings, rules.Finding{
				Code: "Duplicate", Field: podPath("volumes").Index(i).Child("name").String(),
				Message: fmt.Sprintf("the claim template %q replaces this volume in every pod", volume.Name),
			})
		}
	}
	return findings
}
