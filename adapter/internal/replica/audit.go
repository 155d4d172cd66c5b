package replica

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

const auditInterval = 15 * time.Second

var (
	auditFindings = prometheus.NewDesc("gavel_audit_findings",
		"Findings in the published audit, by rule and by the report's result.", []string{"rule", "result"}, nil)
	auditLastRun = prometheus.NewDesc("gavel_audit_last_run_timestamp_seconds",
		"When the last published audit ended.", nil, nil)
	auditLastComplete = prometheus.NewDesc("gavel_audit_last_complete_timestamp_seconds",
		"When the last audit that could read and write everything ended.", nil, nil)
)

// auditMetrics exports what the audit's Lease says, since an audit's own pod is gone before it could be scraped.
type auditMetrics struct {
	audits installation.Audits
	last   atomic.Pointer[installation.Audit]
}

// follow reads apart from the scrapes, which must not wait for an API server in trouble.
func (m *auditMetrics) follow(ctx context.Context, logger *zap.Logger) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		last, err := m.audits.Last(ctx)
		if err != nil {
			logger.Debug("could not read the audit's Lease", zap.Error(err))
			return
		}
		m.last.Store(last)
	}, auditInterval)
}

// Describe implements prometheus.Collector.
func (*auditMetrics) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- auditFindings
	descriptions <- auditLastRun
	descriptions <- auditLastComplete
}

// Collect implements prometheus.Collector.
func (m *auditMetrics) Collect(metrics chan<- prometheus.Metric) {
	last := m.last.Load()
	if last == nil {
		return
	}
	metrics <- prometheus.MustNewConstMetric(auditLastRun, prometheus.GaugeValue, float64(last.LastRun.Unix()))
	if !last.LastComplete.IsZero() {
		metrics <- prometheus.MustNewConstMetric(auditLastComplete, prometheus.GaugeValue, float64(last.LastComplete.Unix()))
	}
	for rule, counts := range last.Findings {
		for result, count := range counts {
			metrics <- prometheus.MustNewConstMetric(auditFindings, prometheus.GaugeValue, float64(count), rule, result)
		}
	}
}
