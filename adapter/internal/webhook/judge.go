package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// StalePause lets the caches catch up with a quota that changed during a decision.
const StalePause = 50 * time.Millisecond

// judge decides, and commits the decision's effects. An error other than a refusal means no verdict.
func (h *Handler) judge(ctx context.Context, queue *queue, route *phase, admission *gavelv1.Admission) (*admissionv1.AdmissionResponse, error) {
	if err := queue.take(ctx, h.requests, 1); err != nil {
		return nil, queue.outOfTime("too many reviews are in flight")
	}
	queue.enter()
	defer queue.leave()
	defer h.requests.Release(1)
	h.inFlight.requests.Inc()
	defer h.inFlight.requests.Dec()

	for began := time.Now(); ; {
		response, err := h.decide(ctx, route, admission, began)
		if (status.Code(err) == codes.DeadlineExceeded || status.Code(err) == codes.Unavailable && ctx.Err() != nil) && queue.mayHaveWaited() {
			return nil, queue.outOfTime("too many reviews are in flight")
		}
		if errors.Is(err, errRoleLags) {
			time.Sleep(rolePause)
			continue
		}
		if !errors.Is(err, effects.ErrStale) {
			return response, err
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < 4*StalePause || ctx.Err() != nil {
			return nil, busy("a quota or the holder of a value changed while the request was being judged")
		}
		time.Sleep(StalePause)
	}
}

func (h *Handler) decide(ctx context.Context, route *phase, admission *gavelv1.Admission, began time.Time) (*admissionv1.AdmissionResponse, error) {
	result, err := DecideInStep(ctx, h.options.Revisions, h.options.Client, &gavelv1.DecideRequest{Admission: admission, Phase: route.phase})
	if err != nil {
		return nil, classify(err, admission)
	}
	h.traffic.answers.Add(1)

	if slices.ContainsFunc(result.Facts, isForbidden) && h.canAwaitRole(ctx) {
		return nil, errRoleLags
	}
	route.metrics.rounds.Observe(float64(result.Rounds))
	if route.phase == gavelv1.Phase_PHASE_VALIDATE {
		if h.options.Ledger != nil && !result.Decision.GetAllowed() {
			if err := h.options.Ledger.ConfirmDenial(ctx, result, time.Since(began)); err != nil {
				return nil, err
			}
		}
		if err := h.commit(ctx, admission, result.Decision); err != nil {
			return nil, err
		}
		return respond(admission, result), nil
	}
	response := respond(admission, result)
	if err := attachPatch(response, admission, result.Decision); err != nil {
		return nil, err
	}
	return response, nil
}

// DecideInStep discards a decision on facts that were cached for another revision: caches keep only
// the fields that rules declare, so a field that is newly read would look absent.
func DecideInStep(ctx context.Context, revisions RevisionWatcher, client *gavel.Client, request *gavelv1.DecideRequest) (gavel.Result, error) {
	for {
		prepared := revisions.Revision()
		result, err := client.Decide(ctx, request)
		if err != nil || result.ClusterRevision == prepared && (len(result.Facts) == 0 || revisions.Revision() == prepared) {
			return result, err
		}
		if len(result.Facts) == 0 {
			revisions.Refresh()
			return result, nil
		}
		if err := revisions.CatchUp(ctx, prepared); err != nil {
			return gavel.Result{}, err
		}
	}
}

// commit turns the ledger's refusal into one more finding of the decision.
func (h *Handler) commit(ctx context.Context, admission *gavelv1.Admission, decision *gavelv1.Decision) error {
	if h.options.Ledger == nil || !decision.GetAllowed() || len(decision.GetCharges())+len(decision.GetClaims()) == 0 {
		return nil
	}
	err := h.options.Ledger.Commit(ctx, admission, decision)
	refused, isRefusal := errors.AsType[*effects.Refusal](err)
	if !isRefusal {
		return err
	}
	if refused.Code == effects.CodeUnavailable && h.canAwaitRole(ctx) {
		return errRoleLags
	}
	decision.Allowed, decision.Findings = false, append(decision.Findings, refused.Finding())
	return nil
}

// classify separates what is wrong with the review, which no failure policy may admit, from an outage.
func classify(err error, admission *gavelv1.Admission) error {
	switch failure := status.Convert(err); failure.Code() {
	case codes.InvalidArgument:
		return malformed(failure.Message())
	case codes.ResourceExhausted:
		return tooLarge("the review with its facts")
	default:
		if invalid := review.CheckObjects(admission); invalid != nil {
			return malformed(invalid.Error())
		}
		return fmt.Errorf("calling the server: %w", err)
	}
}
