# For promtool test rules. The series of the namespace "other" belong to another installation.
rule_files: [alerts.yaml]
tests:
  - name: one ready replica is enough, and a replica that is not scraped is not ready
    interval: 1m
    input_series:
      - {series: 'gavel_adapter_ready{namespace="gavel-system",pod="a"}', values: 1x4 0x4 1x4 stale}
      - {series: 'gavel_adapter_ready{namespace="gavel-system",pod="b"}', values: 0x14 stale}
      - {series: 'gavel_adapter_ready{namespace="other"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: GavelDown}
      - {eval_time: 5m, alertname: GavelDown}
      - eval_time: 7m
        alertname: GavelDown
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica is ready, so writes that enforcing rules match are refused."}
      - {eval_time: 12m, alertname: GavelDown}
      - {eval_time: 17m, alertname: GavelDown, exp_alerts: *down}

  - name: denials are no failures, but retries and errors are
    interval: 1m
    input_series:
      - {series: 'gavel_adapter_reviews_total{namespace="gavel-system",verdict="deny"}', values: 0+100x60}
      - {series: 'gavel_adapter_reviews_total{namespace="gavel-system",verdict="retry"}', values: 0+4x60}
      - {series: 'gavel_adapter_reviews_total{namespace="gavel-system",verdict="error"}', values: 0x30 0+4x30}
      - {series: 'gavel_rule_decisions_total{namespace="gavel-system",rule="images",verdict="deny"}', values: 0+100x60}
      - {series: 'gavel_rule_decisions_total{namespace="gavel-system",rule="owner",verdict="error"}', values: 0x30 0+4x30}
      - {series: 'gavel_rule_decisions_total{namespace="gavel-system",rule="shop/own",verdict="error"}', values: 0+4x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: GavelCallsFailing}
      - {eval_time: 40m, alertname: GavelRuleFailing}
      - eval_time: 50m
        alertname: GavelCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Over 5% of reviews fail or are told to retry.}
      - eval_time: 50m
        alertname: GavelRuleFailing
        exp_alerts:
          - exp_labels: {severity: warning, rule: owner}
            exp_annotations: {summary: Rule owner cannot judge some requests.}

  - name: trouble that begins after 20 minutes
    interval: 1m
    input_series:
      - {series: 'gavel_policy_load_failed{namespace="gavel-system",pod="a"}', values: 0x60}
      - {series: 'gavel_policy_load_failed{namespace="gavel-system",pod="b"}', values: 0x20 1x40}
      - {series: 'gavel_adapter_registered{namespace="gavel-system",pod="a"}', values: 0x60}
      - {series: 'gavel_adapter_registered{namespace="gavel-system",pod="b"}', values: 1x20 0x40}
      - {series: 'gavel_breakglass_active{namespace="gavel-system"}', values: 0x20 1x40}
      - {series: 'gavel_breakglass_active{namespace="other"}', values: 1x60}
      - {series: 'gavel_policy_objects_refused{namespace="gavel-system",scope="cluster"}', values: 0x20 1x40}
      - {series: 'gavel_policy_objects_refused{namespace="gavel-system",scope="namespace"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 24m, alertname: GavelPolicyObjectRefused}
      - eval_time: 27m
        alertname: GavelPolicyObjectRefused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A cluster-wide policy object is not enforced as it is written; gavel status names it."}
      - {eval_time: 20m, alertname: GavelSuspended}
      - {eval_time: 24m, alertname: GavelPoliciesRefused}
      - {eval_time: 29m, alertname: GavelNotRegistered}
      - eval_time: 21m
        alertname: GavelSuspended
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: gavel breakglass has suspended enforcement.}
      - eval_time: 27m
        alertname: GavelPoliciesRefused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The newest policy files do not load, so the last good ones are still enforced."}
      - eval_time: 32m
        alertname: GavelNotRegistered
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The webhook configurations do not match the loaded rules.}

  # The clock starts at 0, so 612000 is a week and two hours away.
  - name: a week before the end
    interval: 1m
    input_series:
      - {series: 'gavel_adapter_certificate_expiry_timestamp_seconds{namespace="gavel-system"}', values: 612000x300}
      - {series: 'gavel_exception_expiry_timestamp_seconds{namespace="gavel-system",exception="agent"}', values: 612000x300}
      - {series: 'gavel_exception_expiry_timestamp_seconds{namespace="gavel-system",exception="ended"}', values: 60x300}
    alert_rule_test:
      - {eval_time: 110m, alertname: GavelExceptionExpiring}
      - {eval_time: 170m, alertname: GavelCertificateExpiring}
      - eval_time: 130m
        alertname: GavelExceptionExpiring
        exp_alerts:
          - exp_labels: {severity: info, exception: agent}
            exp_annotations: {summary: Exception agent ends within a week.}
      - eval_time: 190m
        alertname: GavelCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The serving certificate ends within a week.}

  - name: an audit that was complete once, at the start
    interval: 1m
    input_series:
      - {series: 'gavel_audit_last_complete_timestamp_seconds{namespace="gavel-system"}', values: 0x200}
    alert_rule_test:
      - {eval_time: 175m, alertname: GavelAuditStale}
      - {eval_time: 190m, alertname: GavelAuditNeverComplete}
      - eval_time: 190m
        alertname: GavelAuditStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The last complete audit is too old; gavel status says what went wrong.}

  - name: an audit that never was
    interval: 1m
    input_series:
      - {series: 'gavel_audit_last_complete_timestamp_seconds{namespace="other"}', values: 0+60x200}
    alert_rule_test:
      - {eval_time: 175m, alertname: GavelAuditNeverComplete}
      - eval_time: 190m
        alertname: GavelAuditNeverComplete
        exp_alerts:
          - exp_labels: {severity: warning, namespace: gavel-system}
            exp_annotations: {summary: No audit has been complete yet; gavel status says what went wrong.}
