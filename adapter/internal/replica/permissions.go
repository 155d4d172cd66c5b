package replica

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// permissionsInterval is how soon a change of the adapter's role is noticed.
	permissionsInterval   = 15 * time.Second
	maxMissingPermissions = 10
)

type permission = authorizationv1.ResourceAttributes

// missingPermissions are those whose lack would otherwise show only when a request needs them.
// An informer finds out about its own.
type missingPermissions struct{ reads, ledger []string }

// lifetime is short while some are missing, since an installer may be about to grant them.
func (m *missingPermissions) lifetime() time.Duration {
	if len(m.reads)+len(m.ledger) > 0 {
		return syncInterval
	}
	return permissionsInterval
}

// checkPermissions does so for each new revision, and then from time to time, until ctx ends.
func (r *Reconciler) checkPermissions(ctx context.Context) {
	var revision string
	var checked time.Time
	for trigger.Sleep(ctx, warmUpInterval) {
		description, _ := r.options.Revisions.latest()
		if policyapi.ClusterRevision(description) == revision && time.Since(checked) < r.missing.Load().lifetime() {
			continue
		}
		reads, ledger := r.neededPermissions(ctx, description)
		missing := &missingPermissions{r.denied(ctx, reads), r.denied(ctx, ledger)}
		if before := r.missing.Swap(missing); !slices.Equal(before.reads, missing.reads) || !slices.Equal(before.ledger, missing.ledger) {
			r.options.Revisions.changed.Fire()
		}
		revision, checked = policyapi.ClusterRevision(description), time.Now()
	}
}

func (r *Reconciler) neededPermissions(ctx context.Context, description *gavelv1.DescribeResponse) (reads, ledger []permission) {
	for _, read := range description.GetReads() {
		// What a team's policy lacks is in its own status, and is no problem of the installation's.
		if read.GetNamespaced() {
			continue
		}
		switch read.GetSubject() {
		case gavelv1.Read_SUBJECT_ACCESS:
			reads = append(reads, permission{Verb: "create", Group: authorizationv1.GroupName, Resource: "subjectaccessreviews"})
		case gavelv1.Read_SUBJECT_SCHEMA:
			reads = append(reads, permission{Verb: "get", Group: factquery.CRDKind.Group, Resource: "customresourcedefinitions"})
		case gavelv1.Read_SUBJECT_UNSPECIFIED:
			// A kind that is not served needs no permission yet.
			at, err := r.options.Caches.Informers().ResourceFor(ctx, factquery.KindOf(read.GetKind()))
			if err == nil && read.GetLabelSelector() == "" {
				reads = append(reads, permission{Verb: "get", Group: at.Group, Resource: at.Name, Namespace: read.GetNamespace(), Name: read.GetName()})
			}
			if err == nil && read.GetLedger() {
				ledger = append(ledger, permission{Verb: "update", Group: at.Group, Resource: at.Name, Subresource: "status"})
			}
		}
	}
	if slices.ContainsFunc(description.GetInterests(), (*gavelv1.Interest).GetSideEffects) {
		for _, verb := range []string{"create", "update", "delete"} {
			ledger = append(ledger, permission{Verb: verb, Group: quotaapi.Resource.Group, Resource: "valueclaims"})
		}
	}
	return reads, ledger
}

// denied leaves out what it could not ask about, and stops when it has enough to report.
func (r *Reconciler) denied(ctx context.Context, needed []permission) (texts []string) {
	asked := map[permission]bool{}
	for _, wanted := range needed {
		if asked[wanted] || len(texts) == maxMissingPermissions {
			continue
		}
		asked[wanted] = true
		review, err := r.options.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &wanted}}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			resource := path.Join(schema.GroupResource{Group: wanted.Group, Resource: wanted.Resource}.String(), wanted.Subresource)
			subject := strings.TrimSpace(resource + " " + path.Join(wanted.Namespace, wanted.Name))
			texts = append(texts, fmt.Sprintf("the adapter is forbidden to %s %s; gavel rbac prints the role that it needs", wanted.Verb, subject))
		}
	}
	return texts
}
