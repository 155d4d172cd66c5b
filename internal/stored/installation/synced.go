package installation

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

// PolicyWebhookName names the webhook that checks policy objects as they are applied.
const PolicyWebhookName = "policies.gavel.dev"

// MaxIneffective keeps a report within the size of an annotation.
const MaxIneffective = 2000

// Synced is what a replica enforces of the cluster's policy objects. Its caches and its webhooks' plan are ready for them.
type Synced struct {
	// Digest is the same on replicas that have the same objects.
	Digest string `json:"digest"`
	// Revision is what its server made of them.
	Revision string `json:"revision,omitempty"`
	Objects  int    `json:"objects"`
	// ResourceVersions has, for each of Gavel's kinds, one up to which the replica has every change.
	ResourceVersions map[string]string `json:"resourceVersions,omitempty"`
	// Ineffective are the objects that it has, but that do not do what they say. With MaxIneffective, there may be more.
	Ineffective []types.UID `json:"ineffective,omitempty"`
	// Refusals describe the first few objects that it has refused, of those in no namespace.
	Refusals  []string             `json:"refusals,omitempty"`
	Limits    policyapi.Limits     `json:"limits"`
	Languages []policyapi.Language `json:"languages,omitempty"`
}

// Enforces reports whether the replica has an object as it was at a resourceVersion, or later, and enforces it.
// The digest and the revision are those of a set that enforces it. A nil Synced enforces nothing.
func (s *Synced) Enforces(object *policyapi.Object, resourceVersion, digest, revision string) bool {
	switch {
	case s == nil, s.Digest != digest && !IsAtLeast(s.ResourceVersions[object.Kind], resourceVersion):
		return false
	case s.Digest == digest && s.Revision == revision:
		return true // One team's broken objects may have filled the list.
	}
	// The list is sorted, so a full one still speaks for the UIDs before its last.
	at, isListed := slices.BinarySearch(s.Ineffective, object.UID)
	return !isListed && at < MaxIneffective
}

// IsAtLeast compares two resourceVersions of one resource. It is false if either is empty.
func IsAtLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order >= 0
}
