# These are added with audit.enabled. NAMESPACE is replaced by the release's, and MAX_AGE by audit.maxAgeSeconds.
name: gavel-audit
rules:
  - alert: GavelAuditStale
    expr: time() - max(gavel_audit_last_complete_timestamp_seconds{namespace="NAMESPACE"}) > MAX_AGE
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "The last complete audit is too old; gavel status says what went wrong."}
  - alert: GavelAuditNeverComplete
    expr: absent(gavel_audit_last_complete_timestamp_seconds{namespace="NAMESPACE"})
    for: MAX_AGEs
    labels: {severity: warning}
    annotations: {summary: "No audit has been complete yet; gavel status says what went wrong."}
