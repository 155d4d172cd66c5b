package factcache

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The label kind is bounded by the policy set: it never comes from a request.
var (
	cachesMetric  = prometheus.NewDesc("gavel_caches", "Caches of cluster state, by kind and state.", []string{"kind", "state"}, nil)
	objectsMetric = prometheus.NewDesc("gavel_cache_objects", "Objects cached, by kind.", []string{"kind"}, nil)
	bytesMetric   = prometheus.NewDesc("gavel_cache_bytes", "Size of the JSON cached, by kind.", []string{"kind"}, nil)
)

type metrics struct {
	health    func() []CacheHealth
	lookups   *prometheus.CounterVec
	found     prometheus.Counter
	liveReads *prometheus.CounterVec
}

func newMetrics(health func() []CacheHealth) *metrics {
	lookups := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "gavel_fact_lookups_total", Help: "Queries about the cluster, by result.",
	}, []string{"result"})
	liveReads := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "gavel_fact_live_reads_total", Help: "Queries that went to the API server, by cause.",
	}, []string{"cause"})
	return &metrics{health, lookups, lookups.WithLabelValues("found"), liveReads}
}

func (m *metrics) count(err error) {
	if err == nil {
		m.found.Inc()
		return
	}
	result := "failed"
	if reason := factquery.ReasonOf(err); reason != gavelv1.Unavailable_REASON_UNSPECIFIED {
		result = strings.ToLower(strings.TrimPrefix(reason.String(), "REASON_"))
	}
	m.lookups.WithLabelValues(result).Inc()
}

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	m.lookups.Describe(descriptions)
	m.liveReads.Describe(descriptions)
	descriptions <- cachesMetric
	descriptions <- objectsMetric
	descriptions <- bytesMetric
}

func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	m.lookups.Collect(samples)
	m.liveReads.Collect(samples)
	byKind := map[string][]CacheHealth{}
	for _, cache := range m.health() {
		byKind[cache.Kind] = append(byKind[cache.Kind], cache)
	}
	gauge := func(metric *prometheus.Desc, value int, labels ...string) {
		samples <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, float64(value), labels...)
	}
	for kind, caches := range byKind {
		objects, bytes, states := 0, 0, map[informers.State]int{}
		for _, cache := range caches {
			objects, bytes = objects+cache.Objects, bytes+cache.Bytes
			states[cache.State]++
		}
		gauge(objectsMetric, objects, kind)
		gauge(bytesMetric, bytes, kind)
		for _, state := range [...]informers.State{informers.Syncing, informers.Synced, informers.NotServed, informers.Forbidden, informers.Failed} {
			gauge(cachesMetric, states[state], kind, string(state))
		}
	}
}
