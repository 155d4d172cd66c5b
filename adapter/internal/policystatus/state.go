package policystatus

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/adapter/internal/policysync"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The reasons of the condition Ready, besides the server's.
const (
	reasonEnforced  = "Enforced"
	reasonPending   = "Pending"
	reasonExpired   = "Expired"
	reasonExcluded  = "NamespaceExcluded"
	reasonForbidden = "ReadForbidden"
	reasonSuspended = "Suspended"
)

var serverReasons = map[gavelv1.SyncedObject_Reason]string{
	gavelv1.SyncedObject_REASON_INVALID:        "Invalid",
	gavelv1.SyncedObject_REASON_NAME_TAKEN:     "NameTaken",
	gavelv1.SyncedObject_REASON_LIMIT_EXCEEDED: "LimitExceeded",
	gavelv1.SyncedObject_REASON_NO_SUCH_RULE:   "NoSuchRule",
}

const (
	maxMessageRunes = 4000
	maxWarnings     = 20
	maxWarningRunes = 1000
)

// subject is an object, and what this replica's server said of it among the objects with the digest and the revision.
type subject struct {
	*policysync.Item
	said             *gavelv1.SyncedObject
	digest, revision string
}

// state is the condition Ready, which is true only for reasonEnforced.
type state struct{ reason, message string }

func pending(format string, args ...any) state {
	return state{reasonPending, fmt.Sprintf(format, args...)}
}

func (w *Writer) stateOf(ctx context.Context, s subject, v *view, at *progress) state {
	registered := at.registered
	at.registered = time.Time{}
	switch expires := s.said.GetExpires(); {
	case !policyapi.IsLoaded(s.said):
		return state{serverReasons[s.said.GetReason()], policyapi.DescribeRefusal(s.said)}
	case expires != nil && !v.now.Before(expires.AsTime()):
		return state{reasonExpired, "it expired at " + expires.AsTime().Format(time.RFC3339) + ", and excuses nothing: renew it, or delete it"}
	case s.said.GetReason() != gavelv1.SyncedObject_REASON_UNSPECIFIED:
		return state{serverReasons[s.said.GetReason()], "it names no rule: " + strings.Join(s.said.GetProblems(), "; ")}
	case slices.Contains(w.options.ExcludedNamespaces, s.Namespace):
		return state{reasonExcluded, "Gavel's webhooks leave this namespace out, so none of its writes is judged"}
	case v.isSuspended:
		return state{reasonSuspended, "gavel breakglass has suspended enforcement"}
	}
	ready := meta.FindStatusCondition(s.Status.Conditions, policyapi.ConditionReady)
	wasReady := ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == s.Generation
	switch missing, err := w.access.missing(ctx, s.said); {
	case missing != "":
		return state{reasonForbidden, "a read is forbidden; add this to the adapter's ClusterRole: " + missing}
	case err != nil && !wasReady:
		return pending("could not check the adapter's permissions: %v", err)
	}
	for _, replica := range v.replicas {
		// A replica that is starting takes no calls before it has all that was Ready.
		if wasReady && replica.ReadyError != "" {
			continue
		}
		if !replica.Synced.Enforces(s.Object, s.SeenVersion, s.digest, s.revision) {
			return pending("replica %s does not enforce it yet", replica.Name)
		}
		if cache := failingCache(replica, s.said); cache != nil && !wasReady {
			return pending("replica %s has no cache of %s yet: %s", replica.Name, cache.Name, cache.Error)
		}
	}
	if !v.registers {
		return state{reasonEnforced, "every replica enforces it; the webhook configurations are not Gavel's to keep"}
	}
	if v.unregistered != "" && (!wasReady || v.isMissing) {
		return pending("%s", v.unregistered)
	}
	// From now on any plan that is written covers it, so other objects' edits cannot keep it waiting.
	if at.registered = registered; registered.IsZero() {
		at.registered = time.Now()
	}
	if !wasReady && max(time.Since(at.registered), time.Since(v.unchangedSince)) < installation.SettleTime {
		return pending("the API server is taking up the webhooks")
	}
	return state{reasonEnforced, "every replica enforces it, and the webhooks are in place"}
}

func failingCache(replica installation.Replica, said *gavelv1.SyncedObject) *installation.CacheReport {
	for _, cache := range replica.Caches {
		if cache.Error != "" && slices.ContainsFunc(said.GetReads(), func(read *gavelv1.Read) bool {
			return !read.GetFresh() && strings.HasPrefix(cache.Name+" ", factquery.KindName(factquery.KindOf(read.GetKind()))+" ")
		}) {
			return &cache
		}
	}
	return nil
}

// status keeps the time of the last transition, so it is the stored one unless something has changed.
func (s state) status(item *policysync.Item, said *gavelv1.SyncedObject, now time.Time) policyapi.Status {
	ready := metav1.Condition{
		Type: policyapi.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: item.Generation,
		Reason: s.reason, Message: fmt.Sprintf("%.*s", maxMessageRunes, s.message), LastTransitionTime: metav1.NewTime(now),
	}
	if s.reason == reasonEnforced {
		ready.Status = metav1.ConditionTrue
	}
	status := policyapi.Status{ObservedGeneration: item.Generation, Conditions: slices.Clone(item.Status.Conditions), LastGood: item.Status.LastGood}
	meta.SetStatusCondition(&status.Conditions, ready)
	for _, warning := range said.GetWarnings()[:min(len(said.GetWarnings()), maxWarnings)] {
		status.Warnings = append(status.Warnings, fmt.Sprintf("%.*s", maxWarningRunes, warning))
	}
	if good := item.Good; good != nil && (status.LastGood == nil || status.LastGood.Generation != good.Generation || status.LastGood.Spec != string(good.Spec)) {
		status.LastGood = good.AsLastGood()
	}
	if strings.HasSuffix(item.Kind, policyapi.Rule) && status.LastGood != nil && (policyapi.IsLoaded(said) || said.GetEnforcedGeneration() > 0) {
		spec := struct{ Mode string }{}
		_ = json.Unmarshal([]byte(status.LastGood.Spec), &spec) // It has loaded.
		status.Mode = new(cmp.Or(spec.Mode, "enforce"))
	}
	return status
}
