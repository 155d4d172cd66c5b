package engine

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/gavel-policy/gavel/internal/kube/severity"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// A namespace's mutations also change what an administrator or a controller writes there. Validation judges the
// result as that user's, and cannot tell who added what. So a team could have a privileged container excused.

var anonymous = authenticationv1.UserInfo{Username: "system:anonymous", Groups: []string{"system:unauthenticated"}}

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
		borrowed := r.denials(ctx, entry, r.request, anonymous)
		if len(borrowed) == 0 {
			continue
		}
		others := slices.Concat(r.denials(ctx, entry, without.request, anonymous), r.denials(ctx, entry, r.request, received.User))
		borrowed = slices.DeleteFunc(borrowed, func(finding *gavelv1.Finding) bool {
			return slices.ContainsFunc(others, func(other *gavelv1.Finding) bool {
				return other.GetCode() == finding.GetCode() && other.GetField() == finding.GetField() && other.GetMessage() == finding.GetMessage()
			})
		})
		for _, finding := range borrowed {
			finding.Message += " (a NamespacedRule's mutation causes this, and cannot use the writer's rights)"
		}
		if len(borrowed) > 0 {
			r.record(entry, gavelv1.Phase_PHASE_MUTATE, &evaluation{}, borrowed, nil)
		}
	}
}

// favoursUsers reports whether one of the cluster's entries may deny one user what it allows another.
func (e *Entry) favoursUsers() bool {
	return e.Namespace == "" && e.Rule.Validate != nil && e.enforces() &&
		(e.readsUser() || slices.ContainsFunc(e.exceptions, func(exception *Exception) bool { return exception.Filter.Conditions.ReadsUser }))
}

// denials validates a request by one entry, as if the user had made it.
func (r *run) denials(ctx context.Context, entry *Entry, request *rules.Request, user authenticationv1.UserInfo) (denials []*gavelv1.Finding) {
	asUser := request.WithObject(request.Object)
	asUser.User = user
	other := r.engine.newRun(asUser, r.facts)
	other.judge(ctx, entry, gavelv1.Phase_PHASE_VALIDATE)
	for _, each := range other.judged {
		denials = append(denials, each.findings...)
	}
	return slices.DeleteFunc(denials, func(finding *gavelv1.Finding) bool { return !severity.Denies(finding) })
}
