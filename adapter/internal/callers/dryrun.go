package callers

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/trigger"
	"github.com/gavel-policy/gavel/adapter/internal/webhook"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// dryRun reaches a call's decisions as the webhook does those of a dry run, so the ledger is only read.
type dryRun struct {
	*call
	// inRelease leaves quotas to the rule, which also knows what earlier manifests took and freed.
	inRelease bool
	// updated are the resources in which an earlier manifest may have let go of a value that is still claimed.
	updated sets.Set[string]
}

func (d *dryRun) decide(client *gavel.Client, ctx context.Context, request *gavelv1.DecideRequest) (gavel.Result, error) { //nolint:revive // It stands for a method.
	admission := request.GetAdmission()
	defer func(asked bool) { admission.DryRun = asked }(admission.GetDryRun())
	admission.DryRun = true
	ctx, cancel := context.WithTimeout(ctx, gavel.DefaultTimeout)
	defer cancel()
	for began := time.Now(); ; {
		if err := d.turn.yield(ctx); err != nil {
			return gavel.Result{}, err
		}
		result, err := webhook.DecideInStep(ctx, d.config.Revisions, client, request)
		if err == nil && d.config.Ledger != nil && request.GetPhase() != gavelv1.Phase_PHASE_MUTATE && request.GetPhase() != gavelv1.Phase_PHASE_MEASURE {
			err = d.askLedger(ctx, admission, result, time.Since(began))
		}
		if !errors.Is(err, effects.ErrStale) {
			return result, err
		}
		if d.turn.aside(ctx, func() { trigger.Sleep(ctx, webhook.StalePause) }); ctx.Err() != nil {
			return gavel.Result{}, status.FromContextError(ctx.Err()).Err()
		}
	}
}

func (d *dryRun) askLedger(ctx context.Context, admission *gavelv1.Admission, result gavel.Result, waited time.Duration) (err error) {
	decision, resource := result.Decision, admission.GetTarget().GetResource()+"."+admission.GetTarget().GetGroup()
	if !decision.GetAllowed() {
		if !d.inRelease {
			d.turn.aside(ctx, func() { err = d.config.Ledger.ConfirmDenial(ctx, result, waited) })
		}
		return err
	}
	wanted := &gavelv1.Decision{Allowed: true}
	if !d.inRelease {
		wanted.Charges = decision.GetCharges()
	}
	if !d.updated.Has(resource) {
		wanted.Claims = decision.GetClaims()
	}
	if d.inRelease && admission.GetOldObject() != nil {
		d.updated = d.updated.Union(sets.New(resource))
	}
	if len(wanted.GetCharges())+len(wanted.GetClaims()) == 0 {
		return nil
	}
	d.turn.aside(ctx, func() { err = d.config.Ledger.Commit(ctx, admission, wanted) })
	refusal, refused := errors.AsType[*effects.Refusal](err)
	if !refused {
		return err
	}
	finding := refusal.Finding()
	decision.Allowed, decision.Verdict, decision.Charges, decision.Claims = false, gavelv1.Verdict_VERDICT_DENY, nil, nil
	if decision.Findings = append(decision.Findings, finding); refusal.Code == effects.CodeUnavailable {
		decision.Verdict, finding.Failed, finding.Unknown = gavelv1.Verdict_VERDICT_UNKNOWN, true, true
	} else if d.guard != nil && refusal.Code != quotaapi.CodeExceeded {
		d.guard.namesHolder.Insert(finding)
	}
	return nil
}
