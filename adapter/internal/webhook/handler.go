// Package webhook answers an API server's AdmissionReviews with a Gavel server's decisions.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/kube/review"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The paths that the handler serves.
const (
	MutatePath   = "/mutate"
	ValidatePath = "/validate"
)

const (
	// The default and the longest timeoutSeconds of a webhook.
	defaultTimeout = 10 * time.Second
	maxTimeout     = 30 * time.Second
)

// A Ledger commits an allowed decision's charges and claims, and confirms a denial. See ledger.Ledger for its errors.
type Ledger interface {
	Commit(context.Context, *gavelv1.Admission, *gavelv1.Decision) error
	ConfirmDenial(ctx context.Context, result gavel.Result, waited time.Duration) error
}

// A RevisionWatcher keeps the source of facts in step with the server's policy set.
type RevisionWatcher interface {
	// Revision is the cluster revision for whose reads the source is prepared.
	Revision() string
	// Refresh has the server asked soon. It does not block.
	Refresh()
	// CatchUp asks the server now, unless Revision has already moved on from stale.
	CatchUp(ctx context.Context, stale string) error
	// AnsweredSince tells whether the server has answered a poll after a time.
	AnsweredSince(time.Time) bool
}

// Options configure a Handler. Only Ledger, Objects and PoliciesAreChanging may be left out.
type Options struct {
	Client    *gavel.Client
	Ledger    Ledger
	Revisions RevisionWatcher
	// Objects checks the policy objects that are being applied.
	Objects ObjectChecker
	// PoliciesAreChanging tells whether an installer may be between the policies and the role that goes with them.
	PoliciesAreChanging func(context.Context) bool
	// MaxRequests bounds the reviews that are being judged.
	MaxRequests int64
	// MaxBytes bounds the total size of the large reviews that are being read or judged.
	MaxBytes int64
	Logger   *zap.Logger
	Metrics  prometheus.Registerer
}

// Handler serves MutatePath and ValidatePath.
type Handler struct {
	options         Options
	requests, bytes *semaphore.Weighted
	inFlight        inFlightMetrics
	traffic         traffic
	phases          map[string]*phase
	firstProbe      atomic.Pointer[time.Time]
	// lastReview is in Unix nanoseconds.
	lastReview atomic.Int64
}

// phase is one of the two routes.
type phase struct {
	phase   gavelv1.Phase
	metrics phaseMetrics
}

// New returns a handler, and registers its metrics.
func New(options Options) *Handler {
	metrics := newMetrics(options.Metrics)
	return &Handler{
		options:  options,
		requests: semaphore.NewWeighted(options.MaxRequests),
		bytes:    semaphore.NewWeighted(options.MaxBytes),
		inFlight: metrics.inFlight,
		phases: map[string]*phase{
			MutatePath:   {gavelv1.Phase_PHASE_MUTATE, metrics.forPhase("mutate")},
			ValidatePath: {gavelv1.Phase_PHASE_VALIDATE, metrics.forPhase("validate")},
		},
	}
}

// LastReview is when the last one arrived.
func (h *Handler) LastReview() time.Time { return time.Unix(0, h.lastReview.Load()) }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route := h.phases[r.URL.Path]
	if route == nil {
		http.Error(w, "the routes are POST /mutate and POST /validate", http.StatusNotFound)
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "POST an AdmissionReview", http.StatusMethodNotAllowed)
		return
	}
	start := time.Now()
	h.lastReview.Store(start.UnixNano())
	ctx, cancel := context.WithDeadline(r.Context(), start.Add(timeToAnswer(r)))
	defer cancel()

	queued := h.newQueue(start)
	request, release, err := h.receive(ctx, &queued, w, r)
	defer release()
	if err == nil && isProbe(request.Admission) {
		h.firstProbe.CompareAndSwap(nil, new(time.Now()))
		send(w, request, &admissionv1.AdmissionResponse{Allowed: true})
		return
	}
	var response *admissionv1.AdmissionResponse
	switch {
	case err != nil:
	case h.isPolicyWrite(route, request.Admission):
		response, err = h.checkPolicy(ctx, request.Admission)
	default:
		response, err = h.judge(ctx, &queued, route, request.Admission)
	}
	if refused, isRefusal := errors.AsType[*refusal](err); isRefusal {
		h.options.Logger.Warn("refused a review", zap.String("uid", request.UID), zap.Error(err))
		response, err = refused.response(), nil
	}
	if err != nil {
		// Only a failed call lets the registered failure policy decide. Of the fitting codes, 502 is
		// the one whose body the API server shows to the user.
		h.options.Logger.Warn("could not judge a review", zap.String("uid", request.UID), zap.Error(err))
		h.options.Revisions.Refresh()
		w.Header().Set("Connection", "close") // The next call may then reach another replica.
		http.Error(w, "Gavel could not judge the request: "+err.Error(), http.StatusBadGateway)
	} else {
		send(w, request, response)
	}
	route.metrics.observe(outcomeOf(response), time.Since(start))
}

// FirstProbe returns when a probe first arrived, or nil.
func (h *Handler) FirstProbe() *time.Time { return h.firstProbe.Load() }

// isProbe recognises what gavel status and a new installation send. It stores nothing, and has no place in the metrics or the decision log.
func isProbe(admission *gavelv1.Admission) bool {
	return admission.GetName() == installation.ProbeName && admission.GetDryRun() &&
		admission.GetTarget().GetGroup() == "" && admission.GetTarget().GetResource() == "events"
}

// timeToAnswer leaves a margin, since the API server rounds the time that it has left up to a second.
func timeToAnswer(r *http.Request) time.Duration {
	timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil || timeout <= 0 {
		timeout = defaultTimeout
	}
	timeout = min(timeout, maxTimeout)
	return timeout - min(timeout/5, time.Second)
}

var jsonContentType = []string{"application/json"}

func send(w http.ResponseWriter, request review.Review, response *admissionv1.AdmissionResponse) {
	response.UID = types.UID(request.UID)
	answer, _ := json.Marshal(&admissionv1.AdmissionReview{ // It holds nothing that can fail to encode.
		TypeMeta: metav1.TypeMeta{APIVersion: request.APIVersion, Kind: review.Kind},
		Response: response,
	})
	w.Header()["Content-Type"] = jsonContentType
	// Without a length, a long denial goes out in chunks, at a system call each.
	w.Header()["Content-Length"] = []string{strconv.Itoa(len(answer))}
	_, _ = w.Write(answer) // It fails only when the API server has stopped listening.
}
