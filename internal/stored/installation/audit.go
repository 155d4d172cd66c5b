package installation

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
)

// AuditLabel marks the reports and the Lease that gavel audit --publish keeps. Its value is the installation's name.
const AuditLabel = "gavel.dev/audit"

// AuditName is the name of that Lease, and of each namespace's first report.
func AuditName(installation string) string { return installation + "-audit" }

// Audit is what the last run that published says of itself. Its times are the API server's.
type Audit struct {
	LastRun time.Time `json:"lastRun"`
	// LastComplete is the end of the last run that had no problems. It is zero if there was none.
	LastComplete time.Time `json:"lastComplete,omitzero"`
	Revision     string    `json:"revision,omitempty"`
	// Problems are the first few things that the last run could not read or write.
	Problems []string `json:"problems,omitempty"`
	// Findings counts by rule, and then by a report's result, such as "fail".
	Findings map[string]map[string]int `json:"findings,omitempty"`
}

// Audits reads and writes the Lease of an installation's audit.
type Audits struct {
	Leases coordinationclient.LeaseInterface
	Name   string
}

// Last gives nil if nothing has been published. Leases may be those of all namespaces.
func (a Audits) Last(ctx context.Context) (last *Audit, _ error) {
	leases, err := a.Leases.List(ctx, metav1.ListOptions{LabelSelector: AuditLabel + "=" + a.Name})
	if err != nil {
		return nil, fmt.Errorf("looking for the audit's Lease: %w", err)
	}
	for _, lease := range leases.Items {
		var audit Audit
		if err := json.Unmarshal([]byte(lease.Annotations[reportAnnotation]), &audit); err != nil {
			return nil, fmt.Errorf("reading Lease %s: %w", lease.Name, err)
		}
		if last == nil || audit.LastRun.After(last.LastRun) {
			last = &audit
		}
	}
	return last, nil
}

// Record changes what the Lease says. It calls change again if another run writes meanwhile.
func (a Audits) Record(ctx context.Context, change func(*Audit)) error {
	name := AuditName(a.Name)
	isRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, isRace, func() error {
		lease, err := a.Leases.Get(ctx, name, metav1.GetOptions{})
		isNew := apierrors.IsNotFound(err)
		switch {
		case isNew:
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{AuditLabel: a.Name}}}
		case err != nil:
			return err
		case lease.Labels[AuditLabel] != a.Name:
			return fmt.Errorf("it lacks the label %s=%s, so it is someone else's", AuditLabel, a.Name)
		}
		var audit Audit
		_ = json.Unmarshal([]byte(lease.Annotations[reportAnnotation]), &audit) // What cannot be read is replaced.
		change(&audit)
		text, err := json.Marshal(audit)
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, reportAnnotation, string(text))
		lease.Spec.RenewTime = new(metav1.NewMicroTime(audit.LastRun))
		if isNew {
			_, err = a.Leases.Create(ctx, lease, metav1.CreateOptions{})
		} else {
			_, err = a.Leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("writing Lease %s: %w", name, err)
	}
	return nil
}
