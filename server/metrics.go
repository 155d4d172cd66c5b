package server

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server/internal/engine"
	"github.com/gavel-policy/gavel/server/internal/policyset"
)

// metrics take their labels from the policies alone, never from requests.
type metrics struct {
	all                       prometheus.Collector
	enabled                   bool
	rounds                    map[roundKey]prometheus.Counter
	ruleDecisions, reloads    *prometheus.CounterVec
	revision, expiry, refused *prometheus.GaugeVec
	loadFailed                prometheus.Gauge
	compiled, handedOver      prometheus.Counter
	// allowedBy holds the series that nearly every rule adds to on nearly every call, by rule.
	allowedBy map[string]prometheus.Counter
}

type roundKey struct {
	phase   gavelv1.Phase
	verdict gavelv1.Verdict
}

var (
	phaseLabels = map[gavelv1.Phase]string{
		gavelv1.Phase_PHASE_UNSPECIFIED: "both", gavelv1.Phase_PHASE_MUTATE: "mutate",
		gavelv1.Phase_PHASE_VALIDATE: "validate", gavelv1.Phase_PHASE_MEASURE: "measure",
	}
	verdictLabels = map[gavelv1.Verdict]string{
		gavelv1.Verdict_VERDICT_UNSPECIFIED: "needs", gavelv1.Verdict_VERDICT_ALLOW: "allow",
		gavelv1.Verdict_VERDICT_DENY: "deny", gavelv1.Verdict_VERDICT_UNKNOWN: "unknown",
	}
)

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	evaluations := counters("gavel_cel_evaluations_total", "Evaluations that the compiled CEL path answered, or handed over to Kubernetes' evaluator.", "path")
	m := &metrics{
		all:           registry,
		rounds:        map[roundKey]prometheus.Counter{},
		ruleDecisions: counters("gavel_rule_decisions_total", "Requests that a rule matched, by what it made of them.", "rule", "verdict"),
		reloads:       counters("gavel_policy_reloads_total", "Changes of the policy files, by result.", "result"),
		revision:      gauges("gavel_policy_revision_info", "The policy revision that is serving.", "revision"),
		expiry:        gauges("gavel_exception_expiry_timestamp_seconds", "When an exception ends.", "exception"),
		refused:       gauges("gavel_policy_objects_refused", "Synced policy objects whose newest version is not enforced.", "scope"),
		loadFailed:    gauges("gavel_policy_load_failed", "1 while the newest policy files are refused and an older set serves.").WithLabelValues(),
		compiled:      evaluations.WithLabelValues("compiled"),
		handedOver:    evaluations.WithLabelValues("handed_over"),
	}
	rounds := counters("gavel_decisions_total", `Calls of Decide, by phase and verdict; "needs" is a round that asked for facts.`, "phase", "verdict")
	for phase, phaseLabel := range phaseLabels {
		for verdict, verdictLabel := range verdictLabels {
			m.rounds[roundKey{phase, verdict}] = rounds.WithLabelValues(phaseLabel, verdictLabel)
		}
	}
	return m
}

func (m *metrics) register(registerer prometheus.Registerer) {
	if m.enabled = registerer != nil; m.enabled {
		registerer.MustRegister(m.all)
	}
}

func (m *metrics) countRound(phase gavelv1.Phase, decision *gavelv1.Decision) {
	m.rounds[roundKey{phase, decision.GetVerdict()}].Inc()
}

func (m *metrics) countEvaluation(handedOver bool) {
	if handedOver {
		m.handedOver.Inc()
	} else {
		m.compiled.Inc()
	}
}

func (m *metrics) countReload(succeeded bool) {
	if succeeded {
		m.reloads.WithLabelValues("success").Inc()
		m.loadFailed.Set(0)
	} else {
		m.reloads.WithLabelValues("failure").Inc()
		m.loadFailed.Set(1)
	}
}

// follow moves the series to a new policy set, and returns what counts its rules' verdicts.
func (m *metrics) follow(set *policyset.Set, description *gavelv1.DescribeResponse) engine.Observer {
	if !m.enabled {
		return nil
	}
	m.revision.Reset()
	m.revision.WithLabelValues(set.Revision).Set(1)
	m.expiry.Reset()
	for _, exception := range set.Exceptions {
		if end := exception.GetExpires(); end != nil {
			m.expiry.WithLabelValues(exception.GetName()).Set(float64(end.GetSeconds()))
		}
	}
	allowedBy := map[string]prometheus.Counter{}
	for _, interest := range description.GetInterests() {
		// A NamespacedRule gets its series when it first matches, since there may be thousands.
		if allowedBy[interest.GetRule()] = nil; interest.GetNamespace() == "" {
			allowedBy[interest.GetRule()] = m.ruleDecisions.WithLabelValues(interest.GetRule(), "allow")
		}
	}
	for rule := range m.allowedBy {
		if _, isLoaded := allowedBy[rule]; !isLoaded {
			m.ruleDecisions.DeletePartialMatch(prometheus.Labels{"rule": rule})
		}
	}
	refused := map[bool]float64{}
	for _, object := range set.Synced {
		if !policyapi.IsLoaded(object) {
			refused[object.GetNamespace() == ""]++
		}
	}
	m.refused.WithLabelValues("cluster").Set(refused[true])
	m.refused.WithLabelValues("namespace").Set(refused[false])
	m.allowedBy = allowedBy
	var byPosition []prometheus.Counter
	for _, entry := range set.Engine.Entries() {
		byPosition = append(byPosition, allowedBy[entry.Name])
	}
	return func(entry *engine.Entry, findings []*gavelv1.Finding) {
		if len(findings) == 0 && entry.Namespace == "" && byPosition[entry.Position()] != nil {
			byPosition[entry.Position()].Inc()
		} else {
			m.ruleDecisions.WithLabelValues(entry.Name, ruleVerdict(findings)).Inc()
		}
	}
}

// ruleVerdict names the gravest thing among one rule's findings.
func ruleVerdict(findings []*gavelv1.Finding) string {
	switch {
	case len(findings) == 0:
		return "allow"
	case slices.ContainsFunc(findings, (*gavelv1.Finding).GetFailed):
		return "error"
	default:
		return string(severity.Gravest(findings, severity.Of))
	}
}
