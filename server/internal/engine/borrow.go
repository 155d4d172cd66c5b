package engine

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/gavel-policy/gavel/internal/kube/severity"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// A namespace's mutations also change what an administrator or a controller writes there. Validation judges the
// result as that user's, and cannot tell who added what. So a team could have a privileged container excused.

// standIns are who a team may be. One is not enough: many rules pass over every name that begins with "system:".
func standIns(namespace string) []authenticationv1.UserInfo {
	return []authenticationv1.UserInfo{
		{Username: user.Anonymous, Groups: []string{user.AllUnauthenticated}},
		{Username: "namespace-member", Groups: []string{user.AllAuthenticated}},
		{Username: serviceaccount.MakeUsername(namespace, "default"), Groups: append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated)},
	}
}

// refuseBorrowedRights denies what the namespace's mutations have added, if only the writer's rights would admit it.
func (r *run) refuseBorrowedRights(ctx context.Context, received *rules.Request, candidates []*Entry) {
	if len(r.facts.needs) > 0 || r.denied() || !slices.ContainsFunc(candidates, (*Entry).favoursUsers) {
		return
	}
	without := r.engine.newRun(received, r.facts)
	without.mutateOnce(ctx, slices.DeleteFunc(slices.Clone(candidates), func(entry *Entry) bool { return entry.Namespace != "" }))
	for _, entry := range candidates {
		if !entry.favoursUsers() {
			continue
		}
		for _, standIn := range standIns(received.Namespace) {
			if borrowed := r.borrowed(ctx, entry, without.request, standIn); len(borrowed) > 0 {
				r.record(entry, gavelv1.Phase_PHASE_MUTATE, &evaluation{}, borrowed, nil)
				break
			}
		}
	}
}

// borrowed are the denials that the stand-in gets only with the namespace's mutations, and the writer does not get.
func (r *run) borrowed(ctx context.Context, entry *Entry, without *rules.Request, standIn authenticationv1.UserInfo) []*gavelv1.Finding {
	borrowed := r.denials(ctx, entry, r.request, standIn)
	if len(borrowed) == 0 {
		return nil
	}
	others := slices.Concat(r.denials(ctx, entry, without, standIn), r.denials(ctx, entry, r.request, r.request.User))
	borrowed = slices.DeleteFunc(borrowed, func(finding *gavelv1.Finding) bool {
		return slices.ContainsFunc(others, func(other *gavelv1.Finding) bool {
			return other.GetCode() == finding.GetCode() && other.GetField() == finding.GetField() && other.GetMessage() == finding.GetMessage()
		})
	})
	for _, finding := range borrowed {
		finding.Message += " (a NamespacedRule's mutation causes this, and cannot use the writer's rights)"
	}
	return borrowed
}

// favoursUsers reports whether one of the cluster's entries may deny one user what it allows another.
func (e *Entry) favoursUsers() bool {
	return e.Namespace == "" && e.Rule.Validate != nil && e.enforces() &&
		(e.readsUser() || slices.ContainsFunc(e.exceptions, func(exception *Exception) bool { return exception.Filter.Conditions.ReadsUser }))
}

// denials validates a request by one entry, as if the writer had made it.
func (r *run) denials(ctx context.Context, entry *Entry, request *rules.Request, writer authenticationv1.UserInfo) (denials []*gavelv1.Finding) {
	asUser := request.WithObject(request.Object)
	asUser.User = writer
	other := r.engine.newRun(asUser, r.facts)
	other.judge(ctx, entry, gavelv1.Phase_PHASE_VALIDATE)
	for _, each := range other.judged {
		denials = append(denials, each.findings...)
	}
	return slices.DeleteFunc(denials, func(finding *gavelv1.Finding) bool { return !severity.Denies(finding) })
}
