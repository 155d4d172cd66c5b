package ledger

import (
	"errors"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

var (
	totalLabels = []string{"quota", "resource"}
	shareLabels = []string{"quota", "resource", "namespace"}

	hardGauge          = prometheus.NewDesc("gavel_quota_hard", "A quota's limit.", totalLabels, nil)
	usedGauge          = prometheus.NewDesc("gavel_quota_used", "What stored objects use of a quota.", totalLabels, nil)
	reservedGauge      = prometheus.NewDesc("gavel_quota_reserved", "What a quota holds for writes that are not counted yet.", totalLabels, nil)
	shareUsedGauge     = prometheus.NewDesc("gavel_quota_namespace_used", "One namespace's part of gavel_quota_used.", shareLabels, nil)
	shareReservedGauge = prometheus.NewDesc("gavel_quota_namespace_reserved", "One namespace's part of gavel_quota_reserved.", shareLabels, nil)
)

// metrics also collects the quotas' gauges, on the leader alone, so that a sum over replicas is right.
type metrics struct {
	commits, writes *prometheus.CounterVec
	allowed         prometheus.Counter
	recounts        prometheus.Histogram
	leader          prometheus.Gauge
	quotas          atomic.Pointer[func() []*quotaapi.Quota]
}

func newMetrics(registry prometheus.Registerer) *metrics {
	m := &metrics{
		commits: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gavel_ledger_commits_total", Help: "Decisions with charges or claims, by what became of them.",
		}, []string{"result"}),
		writes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gavel_ledger_writes_total", Help: "The ledger's conditional writes to the API server.",
		}, []string{"purpose", "result"}),
		allowed: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "gavel_ledger_allowance_charges_total", Help: "Charges that an allowance covered, so that they waited for no write.",
		}),
		recounts: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "gavel_ledger_recount_seconds", Help: "The time to recount the quotas that were due.",
			Buckets: prometheus.ExponentialBuckets(0.01, 4, 7),
		}),
		leader: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "gavel_ledger_leader", Help: "1 on the replica that recounts quotas and releases claims.",
		}),
	}
	if registry != nil {
		registry.MustRegister(m.commits, m.writes, m.allowed, m.recounts, m.leader, m)
	}
	return m
}

func (m *metrics) committed(err error) {
	result := "committed"
	switch refusal, refused := errors.AsType[*Refusal](err); {
	case refused && refusal.Retry:
		result = "retry"
	case refused:
		result = "refused"
	case err != nil:
		result = "stale"
	}
	m.commits.WithLabelValues(result).Inc()
}

func (m *metrics) wrote(purpose string, err error) {
	result := "stored"
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		result = "conflict"
	} else if err != nil {
		result = "error"
	}
	m.writes.WithLabelValues(purpose, result).Inc()
}

// report exports the quotas' gauges until stop is called.
func (m *metrics) report(quotas func() []*quotaapi.Quota) (stop func()) {
	m.quotas.Store(&quotas)
	return func() { m.quotas.CompareAndSwap(&quotas, nil) }
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{hardGauge, usedGauge, reservedGauge, shareUsedGauge, shareReservedGauge} {
		out <- gauge
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	quotas := m.quotas.Load()
	if quotas == nil {
		return
	}
	for _, quota := range (*quotas)() {
		emit := func(gauge *prometheus.Desc, names, values corev1.ResourceList, namespace ...string) {
			for name := range names {
				value, labels := values[name], append([]string{quota.Name, string(name)}, namespace...)
				out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value.AsFloat64Slow(), labels...)
			}
		}
		status, reserved := quota.Status, quota.Status.ReservedByNamespace()
		emit(hardGauge, quota.Spec.Quota.Hard, quota.Spec.Quota.Hard)
		emit(usedGauge, status.Total.Used, status.Total.Used)
		emit(reservedGauge, status.Total.Used, status.Reserved(nil))
		for _, share := range status.Namespaces {
			emit(shareUsedGauge, share.Status.Used, share.Status.Used, share.Namespace)
			emit(shareReservedGauge, share.Status.Used, reserved[share.Namespace], share.Namespace)
		}
	}
}
