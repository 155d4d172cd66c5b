package severity

import (
	"testing"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestTheGravestFindingDecides(t *testing.T) {
	const deny, warn, audit = gavelv1.Action_ACTION_DENY, gavelv1.Action_ACTION_WARN, gavelv1.Action_ACTION_AUDIT
	doing := func(actions ...gavelv1.Action) *gavelv1.Finding { return &gavelv1.Finding{Actions: actions} }
	lacksAFact := &gavelv1.Finding{Actions: []gavelv1.Action{deny}, Unknown: true}
	for name, c := range map[string]struct {
		findings []*gavelv1.Finding
		level    Level
		verdict  gavelv1.Verdict
	}{
		"no finding":                     {nil, Excused, gavelv1.Verdict_VERDICT_ALLOW},
		"an excused finding":             {[]*gavelv1.Finding{doing()}, Excused, gavelv1.Verdict_VERDICT_ALLOW},
		"an audit":                       {[]*gavelv1.Finding{doing(), doing(audit)}, Audit, gavelv1.Verdict_VERDICT_ALLOW},
		"a warning that is audited too":  {[]*gavelv1.Finding{doing(audit, warn)}, Warn, gavelv1.Verdict_VERDICT_ALLOW},
		"a denial for want of a fact":    {[]*gavelv1.Finding{doing(warn), lacksAFact}, Unknown, gavelv1.Verdict_VERDICT_UNKNOWN},
		"a denial beside a missing fact": {[]*gavelv1.Finding{lacksAFact, doing(audit, deny)}, Deny, gavelv1.Verdict_VERDICT_DENY},
	} {
		if level := Gravest(c.findings, Of); level != c.level || level.Verdict() != c.verdict {
			t.Errorf("%s: got %s and %s, want %s and %s", name, level, level.Verdict(), c.level, c.verdict)
		}
	}
}
