package installation

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

const (
	// Label marks an installation's objects. Its value is the installation's name.
	Label = "gavel.dev/installation"
	// ReportLifetime is how long a replica counts as alive after it has reported.
	ReportLifetime = 15 * time.Second

	reportAnnotation = "gavel.dev/report"
)

// Report is what a replica says of itself. Each field named as an error is empty when all is well.
type Report struct {
	Version  string `json:"version"`
	Revision string `json:"revision"`
	// PolicyDigest hashes what the newest policy files say, whether or not they loaded.
	PolicyDigest string `json:"policyDigest,omitempty"`
	// PoliciesConfigMap has the files that are serving, if the adapter hands them over.
	PoliciesConfigMap string `json:"policiesConfigMap,omitempty"`
	// These four are as in the server's DescribeResponse.
	HasPolicyFiles    bool     `json:"hasPolicyFiles,omitempty"`
	KubernetesVersion string   `json:"kubernetesVersion,omitempty"`
	Controllers       []string `json:"controllers,omitempty"`
	Shadow            []string `json:"shadow,omitempty"`
	// Synced is nil unless the replica syncs policy objects, and has loaded them.
	Synced *Synced `json:"synced,omitempty"`
	// SyncError is why the adapter cannot follow the ConfigMap or the objects, or save what was last good.
	SyncError string `json:"syncError,omitempty"`
	// LoadError is why the server refused the newest policy files.
	LoadError string `json:"loadError,omitempty"`
	// ReadyError is why the replica is not ready.
	ReadyError  string        `json:"readyError,omitempty"`
	Draining    bool          `json:"draining,omitempty"`
	Caches      []CacheReport `json:"caches,omitempty"`
	Certificate Certificate   `json:"certificate"`
	// ReadErrors are why live reads are forbidden, and LedgerErrors why quotas or claims cannot be written.
	ReadErrors   []string `json:"readErrors,omitempty"`
	LedgerErrors []string `json:"ledgerErrors,omitempty"`
	// Quotas is empty if no rule charges any.
	Quotas QuotaState `json:"quotas,omitempty"`
	// Registration is nil if the replica was not asked to register.
	Registration *Registration `json:"registration,omitempty"`
}

// QuotaState is what a replica does about quotas.
type QuotaState string

// Every replica charges them. The leader also says when it has recounted them all under its revision.
const (
	QuotasCharged QuotaState = "charged"
	QuotasCounted QuotaState = "counted"
)

// CacheReport is the health of one cache of cluster objects.
type CacheReport struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
}

// Certificate is the state of a replica's serving certificate.
type Certificate struct {
	// Expires is the earlier of its own and its CA's end.
	Expires time.Time `json:"expires,omitzero"`
	Error   string    `json:"error,omitempty"`
}

// Registration is what a replica wants of the webhook configurations.
type Registration struct {
	// Fingerprint is empty until the replica's caches are ready.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Roots are digests of the certificates that the API server must trust for this replica.
	Roots []string `json:"roots,omitempty"`
	Error string   `json:"error,omitempty"`
}

// Replica is a report, as read from the replica's Lease.
type Replica struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Reported is by the API server's clock.
	Reported time.Time `json:"reported"`
	Report
}

// AliveAt tells whether the report is recent. The time must be the API server's.
func (r Replica) AliveAt(now time.Time) bool { return now.Sub(r.Reported) < ReportLifetime }

// Replicas reads and writes an installation's reports, one Lease for each replica.
type Replicas struct {
	Leases coordinationclient.LeaseInterface
	Name   string
	// Owners are given to the Leases that Publish writes. An uninstall takes away the right to delete them.
	Owners []metav1.OwnerReference
}

// Publish writes a replica's report.
func (r Replicas) Publish(ctx context.Context, replica string, report Report) error {
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	lease, err := r.Leases.Get(ctx, replica, metav1.GetOptions{})
	isNew := apierrors.IsNotFound(err)
	if isNew {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: replica}}
	} else if err != nil {
		return fmt.Errorf("reading Lease %s: %w", replica, err)
	}
	metav1.SetMetaDataLabel(&lease.ObjectMeta, Label, r.Name)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, reportAnnotation, string(text))
	lease.OwnerReferences = r.Owners
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &replica, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(ReportLifetime / time.Second)),
	}
	if isNew {
		_, err = r.Leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = r.Leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing Lease %s: %w", replica, err)
	}
	return nil
}

// Withdraw removes a replica's report, if there is one.
func (r Replicas) Withdraw(ctx context.Context, replica string) error {
	if err := r.Leases.Delete(ctx, replica, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting Lease %s: %w", replica, err)
	}
	return nil
}

// List returns every report, those of dead replicas included, by namespace and name.
func (r Replicas) List(ctx context.Context) ([]Replica, error) {
	leases, err := r.Leases.List(ctx, metav1.ListOptions{LabelSelector: Label + "=" + r.Name})
	if err != nil {
		return nil, fmt.Errorf("listing the replicas' Leases: %w", err)
	}
	replicas := make([]Replica, len(leases.Items))
	for i, lease := range leases.Items {
		replicas[i] = Replica{Namespace: lease.Namespace, Name: lease.Name, Reported: renewedAt(&lease)}
		if err := json.Unmarshal([]byte(lease.Annotations[reportAnnotation]), &replicas[i].Report); err != nil {
			replicas[i].ReadyError = "its report is unreadable: " + err.Error()
		}
	}
	return replicas, nil
}

// renewedAt prefers the time that the API server noted for the write, since renewTime is by the replica's clock.
func renewedAt(lease *coordinationv1.Lease) time.Time {
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:renewTime"`) {
			return entry.Time.Time
		}
	}
	return ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time
}
