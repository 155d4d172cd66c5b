package health_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/clients/cli/internal/health"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

func TestDiagnoseNamesEachKindOfTrouble(t *testing.T) {
	now := time.Now()
	for want, spoil := range map[string]func(*health.Status){
		"\nhealthy":                        func(s *health.Status) { s.Replicas[1].Draining, s.Replicas[1].Revision = true, "old" },
		"no replica is running":            func(s *health.Status) { s.Replicas = nil },
		"b has not reported since":         func(s *health.Status) { s.Replicas[1].Reported = now.Add(-time.Minute) },
		"different revisions: r1, r2":      func(s *health.Status) { s.Replicas[1].Revision = "r2" },
		"a: not ready: no server":          func(s *health.Status) { s.Replicas[0].ReadyError = "no server" },
		`did not load: x.yaml:3\x1b[2J`:    func(s *health.Status) { s.Replicas[0].LoadError = "x.yaml:3\x1b[2J" },
		"x.yaml:3: one\n    y.yaml:4: two": func(s *health.Status) { s.Replicas[0].LoadError = "x.yaml:3: one\ny.yaml:4: two" },
		"a: cache of v1 Secret: 403": func(s *health.Status) {
			s.Replicas[0].Caches = []installation.CacheReport{{Name: "v1 Secret", Error: "403"}}
		},
		"a: certificate: expiring":    func(s *health.Status) { s.Replicas[0].Certificate.Error = "expiring" },
		"a: registration: 403":        func(s *health.Status) { s.Replicas[0].Registration.Error = "403" },
		"configuration is missing":    func(s *health.Status) { s.Configurations = s.Configurations[:1] },
		"not those that its revision": func(s *health.Status) { s.Configurations[1].Fingerprint = "other" },
		"by ann: hotfix": func(s *health.Status) {
			s.Breakglass = &installation.Suspension{Until: now.Add(time.Hour), By: "ann", Reason: "hotfix"}
		},
		"no adapter has restored it": func(s *health.Status) { s.Breakglass = &installation.Suspension{Until: now} },
	} {
		t.Run(want, func(t *testing.T) {
			status := &health.Status{Configurations: []health.Configuration{{Fingerprint: "f"}, {Fingerprint: "f"}}}
			for _, name := range []string{"a", "b"} {
				report := installation.Report{Revision: "r1", Registration: &installation.Registration{Fingerprint: "f"}}
				status.Replicas = append(status.Replicas, installation.Replica{Name: name, Reported: now, Report: report})
			}
			spoil(status)
			status.Diagnose(now)
			var text strings.Builder
			if err := status.WriteText(&text, now); err != nil || !strings.Contains(text.String(), want) {
				t.Errorf("got %v and:\n%s", err, &text)
			}
		})
	}
}
