package webhook

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gavel-policy/gavel/clients/gavel"
)

// outcome is how a review ended.
type outcome int

const (
	allowed outcome = iota
	denied
	toldToRetry
	refusedAsBad
	failed
)

var outcomeLabels = [...]string{allowed: "allow", denied: "deny", toldToRetry: "retry", refusedAsBad: "malformed", failed: "error"}

func outcomeOf(response *admissionv1.AdmissionResponse) outcome {
	switch {
	case response == nil:
		return failed
	case response.Allowed:
		return allowed
	case response.Result.Code == http.StatusTooManyRequests:
		return toldToRetry
	case len(response.Result.Details.Causes) == 0:
		return refusedAsBad
	default:
		return denied
	}
}

type metrics struct {
	reviews          *prometheus.CounterVec
	duration, rounds *prometheus.HistogramVec
	inFlight         inFlightMetrics
}

type inFlightMetrics struct{ requests, bytes prometheus.Gauge }

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	return metrics{
		reviews: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gavel_adapter_reviews_total", Help: "Reviews answered, by verdict: allow, deny, retry, malformed or error.",
		}, []string{"phase", "verdict"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gavel_adapter_review_duration_seconds", Help: "Time from a review's headers to its answer.",
			Buckets: []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
		}, []string{"phase"}),
		rounds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gavel_adapter_decision_rounds", Help: "Calls to the server for one decision.",
			Buckets: append(prometheus.LinearBuckets(1, 1, gavel.MaxRounds), 6, 8), // A controller's write takes one more for each owner.
		}, []string{"phase"}),
		inFlight: inFlightMetrics{
			requests: factory.NewGauge(prometheus.GaugeOpts{Name: "gavel_adapter_requests_in_flight", Help: "Reviews being judged."}),
			bytes:    factory.NewGauge(prometheus.GaugeOpts{Name: "gavel_adapter_bytes_in_flight", Help: "Total size of the large reviews being read or judged."}),
		},
	}
}

// phaseMetrics have their labels resolved once, not for each review.
type phaseMetrics struct {
	reviews          [len(outcomeLabels)]prometheus.Counter
	duration, rounds prometheus.Observer
}

func (m metrics) forPhase(name string) phaseMetrics {
	resolved := phaseMetrics{duration: m.duration.WithLabelValues(name), rounds: m.rounds.WithLabelValues(name)}
	for i, label := range outcomeLabels {
		resolved.reviews[i] = m.reviews.WithLabelValues(name, label)
	}
	return resolved
}

func (m *phaseMetrics) observe(ended outcome, took time.Duration) {
	m.reviews[ended].Inc()
	m.duration.Observe(took.Seconds())
}
