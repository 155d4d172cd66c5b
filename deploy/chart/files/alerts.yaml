# NAMESPACE is replaced by the release's.
groups:
  - name: gavel
    rules:
      - alert: GavelDown
        expr: absent(gavel_adapter_ready{namespace="NAMESPACE"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No replica is ready, so writes that enforcing rules match are refused."}
      - alert: GavelCallsFailing
        expr: sum(rate(gavel_adapter_reviews_total{namespace="NAMESPACE",verdict=~"error|retry"}[5m])) / sum(rate(gavel_adapter_reviews_total{namespace="NAMESPACE"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of reviews fail or are told to retry."}
      # A team's own rules and exceptions, named NAMESPACE/NAME, are not the platform's to be paged for.
      - alert: GavelRuleFailing
        expr: sum by (rule) (rate(gavel_rule_decisions_total{namespace="NAMESPACE",rule!~"[-a-z0-9]+/.*",verdict="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Rule {{ $labels.rule }} cannot judge some requests."}
      - alert: GavelPoliciesRefused
        expr: max(gavel_policy_load_failed{namespace="NAMESPACE"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The newest policy files do not load, so the last good ones are still enforced."}
      - alert: GavelPolicyObjectRefused
        expr: max(gavel_policy_objects_refused{namespace="NAMESPACE",scope="cluster"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A cluster-wide policy object is not enforced as it is written; gavel status names it."}
      - alert: GavelNotRegistered
        expr: max(gavel_adapter_registered{namespace="NAMESPACE"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The webhook configurations do not match the loaded rules."}
      - alert: GavelCertificateExpiring
        expr: min(gavel_adapter_certificate_expiry_timestamp_seconds{namespace="NAMESPACE"}) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The serving certificate ends within a week."}
      - alert: GavelExceptionExpiring
        expr: 0 < min by (exception) (gavel_exception_expiry_timestamp_seconds{namespace="NAMESPACE",exception!~"[-a-z0-9]+/.*"}) - time() < 7 * 86400
        labels: {severity: info}
        annotations: {summary: "Exception {{ $labels.exception }} ends within a week."}
      - alert: GavelSuspended
        expr: max(gavel_breakglass_active{namespace="NAMESPACE"}) == 1
        labels: {severity: warning}
        annotations: {summary: "gavel breakglass has suspended enforcement."}
