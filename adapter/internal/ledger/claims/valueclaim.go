package claims

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	maxPendingWrites = 32
	maxShownValue    = 256
)

var claimResource = kinds.Resource{Group: quotaapi.Kind.Group, Version: quotaapi.Kind.Version, Kind: "ValueClaim", Name: "valueclaims"}

// NewStore returns the claims in the API server.
func NewStore(client *kubeclient.Client) storage.Store[*ValueClaim] {
	return storage.NewStore[ValueClaim](client, claimResource)
}

// ValueClaim is the stored claim of one value. Its name is a hash of the value, so the API server lets only one exist.
type ValueClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              claimSpec `json:"spec"`
}

type claimSpec struct {
	// Rule, Domain and Value are for people to read. Value may be cut short.
	Rule   string `json:"rule"`
	Domain string `json:"domain,omitempty"`
	Value  string `json:"value"`
	Holder holder `json:"holder"`
	// Pending has the admitted writes that may give the holder the value, and were not yet seen to end.
	Pending []pendingWrite `json:"pending,omitempty"`
	// Nonce changes with each write that is admitted, which restarts the wait for expiry.
	Nonce string `json:"nonce"`
}

// holder is an object, or with SharedInNamespace any object of the resource in that one's namespace.
type holder struct {
	Group             string `json:"group,omitempty"`
	Version           string `json:"version"`
	Resource          string `json:"resource"`
	Kind              string `json:"kind"`
	Namespace         string `json:"namespace,omitempty"`
	Name              string `json:"name"`
	SharedInNamespace bool   `json:"sharedInNamespace,omitempty"`
}

// pendingWrite is a create or, with a ResourceVersion, an update of that version.
// With no UID it stands for writes that did not fit in the list, and can only expire.
type pendingWrite struct {
	Name            string    `json:"name"`
	UID             types.UID `json:"uid,omitempty"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
}

// claimName is part of the stored format: replicas of different releases must arrive at the same name.
func claimName(claim *gavelv1.Claim) string {
	hash := sha256.New()
	for _, part := range []string{claim.GetRule(), claim.GetDomain(), claim.GetValue()} {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:20])
}

func shown(value string) string {
	if len(value) <= maxShownValue {
		return value
	}
	return strings.ToValidUTF8(value[:maxShownValue], "") + "..."
}

func newClaim(w effects.Write, wanted *gavelv1.Claim) *ValueClaim {
	claim := &ValueClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: claimResource.APIVersion(), Kind: claimResource.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: claimName(wanted)},
		Spec: claimSpec{Rule: wanted.GetRule(), Domain: wanted.GetDomain(), Value: shown(wanted.GetValue()), Holder: holder{
			Group: w.Resource.Group, Version: w.Resource.Version, Resource: w.Resource.Name, Kind: w.Resource.Kind,
			Namespace: w.Namespace, Name: w.Name, SharedInNamespace: wanted.GetSharedInNamespace() && w.Namespace != "",
		}},
	}
	return claim.renewed(w, claim.Spec.Holder)
}

// renewed returns a copy that also waits for the write.
func (c *ValueClaim) renewed(w effects.Write, by holder) *ValueClaim {
	next := *c
	next.Spec.Nonce = effects.NewNonce()
	next.Spec.Holder.Version = by.Version
	next.Spec.Holder.SharedInNamespace = c.Spec.Holder.SharedInNamespace || by.SharedInNamespace
	pending := pendingWrite{w.Name, w.UID, w.Replaces}
	if len(c.Spec.Pending) >= maxPendingWrites {
		pending = pendingWrite{Name: c.Spec.Holder.Name}
	}
	if !slices.Contains(c.Spec.Pending, pending) {
		next.Spec.Pending = append(slices.Clone(c.Spec.Pending), pending)
	}
	return &next
}

// owner is the installation that looks after the claim. It is empty for a claim of a release that did not say.
func (c *ValueClaim) owner() string { return c.Labels[installation.Label] }

// setOwner leaves the labels of other copies as they are.
func (c *ValueClaim) setOwner(name string) {
	c.Labels = labels.Merge(c.Labels, labels.Set{installation.Label: name})
}

// admits reports whether the claim is already the other's.
func (h holder) admits(other holder) bool {
	return h.resource().GroupResource() == other.resource().GroupResource() && h.Namespace == other.Namespace &&
		(other.SharedInNamespace || h.Name == other.Name)
}

func (h holder) resource() kinds.Resource {
	return kinds.Resource{Group: h.Group, Version: h.Version, Kind: h.Kind, Name: h.Resource, Namespaced: h.Namespace != ""}
}

func (h holder) String() string {
	return h.Kind + " " + strings.TrimPrefix(h.Namespace+"/"+h.Name, "/")
}

// objectNames has the objects that may have the value, or may come to.
func (c *ValueClaim) objectNames() []string {
	names := []string{c.Spec.Holder.Name}
	for _, pending := range c.Spec.Pending {
		if !slices.Contains(names, pending.Name) {
			names = append(names, pending.Name)
		}
	}
	return names
}
