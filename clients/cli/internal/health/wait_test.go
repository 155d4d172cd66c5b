package health_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gavel-policy/gavel/clients/cli/internal/health"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

func TestWaitEndsWhenThePoliciesAreEnforcedOrCannotBe(t *testing.T) {
	const changeAt, timeout = 20 * time.Second, time.Minute
	old, wanted := installation.Report{Revision: "r", PolicyDigest: "old"}, installation.Report{Revision: "r", PolicyDigest: "new"}
	with := func(report installation.Report, change func(*installation.Report)) *installation.Report {
		change(&report)
		return &report
	}
	refused := func(r *installation.Report) { r.LoadError = "a mistake" }
	forbidden := func(r *installation.Report) { r.Caches = []installation.CacheReport{{Error: "forbidden: no"}} }
	quotas := func(state installation.QuotaState) func(*installation.Report) {
		return func(r *installation.Report) { r.Quotas = state }
	}
	// One replica has the policies from the start. The other's report changes; with none, the cluster does not answer.
	for name, test := range map[string]struct {
		before, after *installation.Report
		ends          time.Duration
		problem       string
	}{
		"the policies arrive":                 {&old, &wanted, changeAt + time.Second, ""},
		"they mend an earlier mistake":        {with(old, refused), &wanted, changeAt + time.Second, ""},
		"they mend an earlier forbidden read": {with(old, forbidden), &wanted, changeAt + time.Second, ""},
		"a replica that drains has the old":   {with(old, func(r *installation.Report) { r.Draining = true }), &wanted, changeAt + time.Second, ""},
		"the API server comes back":           {nil, &wanted, changeAt + time.Second, ""},
		"the quotas are recounted":            {with(wanted, quotas(installation.QuotasCharged)), with(wanted, quotas(installation.QuotasCounted)), changeAt + time.Second, ""},
		"they never are":                      {&old, with(wanted, quotas(installation.QuotasCharged)), timeout, "not been recounted"},
		"they are refused":                    {&old, with(wanted, refused), changeAt, "a mistake"},
		"a read stays forbidden":              {&old, with(wanted, forbidden), changeAt + 20*time.Second, "forbidden: no"},
		"they never arrive":                   {&old, &old, timeout, "other policies"},
		"a replica's release does not tell":   {&old, &installation.Report{Revision: "r"}, timeout, "does not report"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				status, err := health.Wait(ctx, "new", time.Now, func(context.Context) (*health.Status, error) {
					now, report := time.Now(), test.before
					if now.Sub(began) >= changeAt {
						report = test.after
					}
					if report == nil {
						return nil, errors.New("connection refused")
					}
					status := &health.Status{Replicas: []installation.Replica{{Reported: now, Report: wanted}, {Reported: now, Report: *report}}}
					status.Diagnose(now)
					status.Expect("new", now)
					return status, nil
				})
				if err != nil {
					t.Fatal(err)
				}
				problems := strings.Join(status.Problems, "\n")
				if took := time.Since(began); took != test.ends || !strings.Contains(problems, test.problem) || (problems == "") != (test.problem == "") {
					t.Errorf("ended after %s with %q", took, problems)
				}
			})
		})
	}
}
