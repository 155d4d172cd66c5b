package policystatus

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// view is the installation at one time.
type view struct {
	// now is the API server's time.
	now      time.Time
	replicas []installation.Replica
	// registers says that the replicas keep the webhooks. Otherwise nothing is known of those.
	registers bool
	// unregistered says why the webhooks may not be those that a live replica wants.
	unregistered string
	// isMissing says that a configuration is gone, or has been emptied.
	isMissing   bool
	isSuspended bool
	// unchangedSince is when the configurations were first seen as they are.
	unchangedSince time.Time
}

// webhooks remembers the configurations' generations.
type webhooks struct {
	versions [2]metav1.ObjectMeta
	since    time.Time
}

// look returns nil if another replica is the one to write.
func (w *Writer) look(ctx context.Context, name string) (*view, error) {
	replicas, err := w.options.Replicas.List(ctx)
	if err != nil {
		return nil, err
	}
	v := &view{now: w.options.Now()}
	v.replicas = slices.DeleteFunc(replicas, func(replica installation.Replica) bool { return !replica.AliveAt(v.now) })
	writer := slices.IndexFunc(v.replicas, func(replica installation.Replica) bool {
		return replica.Synced != nil && replica.ReadyError == "" && !replica.Draining
	})
	if writer < 0 || v.replicas[writer].Name != name {
		return nil, nil
	}
	if v.registers = v.replicas[writer].Registration != nil; !v.registers {
		return v, nil
	}
	// They are read after the reports. Each plan that a replica wants then covers all that its report names.
	var versions [2]metav1.ObjectMeta
	for i, kind := range []installation.Kind{installation.Validating, installation.Mutating} {
		found, err := w.options.Metadata.Resource(kind.Resource()).Get(ctx, w.options.Replicas.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			found, err = &metav1.PartialObjectMetadata{}, nil
		}
		if err != nil {
			return nil, err
		}
		versions[i] = metav1.ObjectMeta{UID: found.UID, Generation: found.Generation}
		v.isSuspended = v.isSuspended || installation.SuspensionOf(&installation.Configuration{ObjectMeta: found.ObjectMeta}) != nil
		if fingerprint := found.Annotations[installation.FingerprintAnnotation]; !slices.ContainsFunc(v.replicas, func(replica installation.Replica) bool {
			return fingerprint != "" && replica.Registration != nil && replica.Registration.Fingerprint == fingerprint
		}) {
			v.unregistered, v.isMissing = "the webhooks are not registered for it yet", v.isMissing || fingerprint == "" || fingerprint == installation.ProbeName
		}
	}
	if failure := v.replicas[writer].Registration.Error; failure != "" && v.unregistered != "" {
		v.unregistered += ": " + failure
	}
	if !slices.EqualFunc(versions[:], w.webhooks.versions[:], func(a, b metav1.ObjectMeta) bool { return a.UID == b.UID && a.Generation == b.Generation }) {
		w.webhooks = webhooks{versions, time.Now()}
	}
	v.unchangedSince = w.webhooks.since
	return v, nil
}
