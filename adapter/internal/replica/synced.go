package replica

import (
	"slices"

	"github.com/gavel-policy/gavel/adapter/internal/policysync"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const maxRefusals = 10

// loadedObjects is nil if none are synced. It gives an error until the first sync has been loaded: a folder may be
// left from an earlier process, and the webhooks must not be cut down to what that needs.
func (r *Reconciler) loadedObjects() (*policysync.Loaded, error) {
	if r.options.Objects == nil {
		return nil, nil
	}
	// The error is cleared only after the first load.
	err := r.options.Objects.Err()
	if loaded := r.options.Objects.Loaded(); loaded != nil {
		return loaded, nil
	}
	return nil, err
}

func (r *Reconciler) syncedReport(loaded *policysync.Loaded) *installation.Synced {
	limits := loaded.Limits
	report := &installation.Synced{
		Digest: loaded.Digest, Revision: loaded.Revision, Objects: len(loaded.Items), ResourceVersions: loaded.ResourceVersions, Languages: r.options.Objects.Languages(),
		Limits: policyapi.Limits{
			Resources: append([]string{}, limits.GetResources()...), MaxObjects: int(limits.GetMaxObjects()), MaxBytes: int(limits.GetMaxBytes()),
			MaxCost: limits.GetMaxCost(), MaxExceptionLifetime: limits.GetMaxExceptionLifetime().AsDuration(),
			ExceptionNamespaces: limits.GetExceptionNamespaces(),
		},
	}
	for uid, object := range loaded.Said {
		if object.GetReason() != gavelv1.SyncedObject_REASON_UNSPECIFIED {
			report.Ineffective = append(report.Ineffective, uid)
		}
		// A team's mistake is no problem of the installation's.
		if !policyapi.IsLoaded(object) && object.GetNamespace() == "" {
			report.Refusals = append(report.Refusals, clip(policyapi.DescribeRefusal(object)))
		}
	}
	slices.Sort(report.Ineffective)
	slices.Sort(report.Refusals)
	report.Ineffective = report.Ineffective[:min(len(report.Ineffective), installation.MaxIneffective)]
	report.Refusals = report.Refusals[:min(len(report.Refusals), maxRefusals)]
	return report
}
