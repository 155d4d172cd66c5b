package quota

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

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

// Metrics also collects the quotas' gauges, on the leader alone, so that a sum over replicas is right.
type Metrics struct {
	allowed  prometheus.Counter
	recounts prometheus.Histogram
	quotas   atomic.Pointer[func() []*quotaapi.Quota]
}

// NewMetrics registers the metrics of quotas.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	m := &Metrics{
		allowed: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "gavel_ledger_allowance_charges_total", Help: "Charges that an allowance covered, so that they waited for no write.",
		}),
		recounts: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "gavel_ledger_recount_seconds", Help: "The time to recount the quotas that were due.",
			Buckets: prometheus.ExponentialBuckets(0.01, 4, 7),
		}),
	}
	registry.MustRegister(m.allowed, m.recounts, m)
	return m
}

// report exports the quotas' gauges until stop is called.
func (m *Metrics) report(quotas func() []*quotaapi.Quota) (stop func()) {
	m.quotas.Store(&quotas)
	return func() { m.quotas.CompareAndSwap(&quotas, nil) }
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{hardGauge, usedGauge, reservedGauge, shareUsedGauge, shareReservedGauge} {
		out <- gauge
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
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
		shares, _ := status.Shares() // The next count replaces what cannot be read.
		for _, share := range shares {
			emit(shareUsedGauge, share.Status.Used, share.Status.Used, share.Namespace)
			emit(shareReservedGauge, share.Status.Used, reserved[share.Namespace], share.Namespace)
		}
	}
}
