package report

import (
	"time"

	"github.com/gavel-policy/gavel/internal/expiry"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Use is what an audit knows of the need for an exception.
type Use string

// UseUnknown is for one that excused nothing here, but may elsewhere.
const (
	Used       Use = "used"
	Unused     Use = "unused"
	UseUnknown Use = "unknown"
)

// Expiry is empty for an exception whose end is far away.
type Expiry string

// An exception is Expiring for as long as it warns in admission.
const (
	Expiring Expiry = "expiring"
	Expired  Expiry = "expired"
)

// ExceptionSummary says whether an exception is still needed, and for how long it lasts.
type ExceptionSummary struct {
	Name      string    `json:"name"`
	Rules     []string  `json:"rules"`
	Owner     string    `json:"owner,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	Expiry    Expiry    `json:"expiry,omitempty"`
	Workloads int       `json:"workloads"`
	Use       Use       `json:"use"`
	// Detail says why the use is unknown, or how far it is known to be unused.
	Detail string `json:"detail,omitempty"`
}

func (s *Summary) addExceptions(outlines []*gavelv1.ExceptionOutline, excused workloadsBy[string], now time.Time) {
	rules := map[string]*RuleSummary{}
	for i := range s.Rules {
		rules[s.Rules[i].Rule] = &s.Rules[i]
	}
	for _, outline := range outlines {
		exception := ExceptionSummary{Name: outline.GetName(), Rules: outline.GetRules(), Owner: outline.GetOwner(), Workloads: excused[outline.GetName()].count}
		if outline.GetExpires() != nil {
			exception.Expires = outline.GetExpires().AsTime()
			exception.Expiry = expiryOf(exception.Expires.Sub(now))
		}
		switch doubt := s.doubtAbout(outline, rules); {
		case exception.Workloads > 0:
			exception.Use = Used
		case exception.Expiry == Expired:
			exception.Use = Unused
		case doubt != "":
			exception.Use, exception.Detail = UseUnknown, doubt
		default:
			exception.Use, exception.Detail = Unused, s.Scope.String()
		}
		s.Exceptions = append(s.Exceptions, exception)
	}
}

func expiryOf(left time.Duration) Expiry {
	switch {
	case left <= 0:
		return Expired
	case left <= expiry.Notice:
		return Expiring
	default:
		return ""
	}
}

// doubtAbout says why an exception may be in use though it excused nothing in this audit.
func (s *Summary) doubtAbout(outline *gavelv1.ExceptionOutline, rules map[string]*RuleSummary) string {
	switch {
	case s.Scope.Namespace != "" || s.Scope.Selector != "":
		return "the audit covered only objects " + s.Scope.String()
	case s.Incomplete:
		return "the audit is incomplete"
	case outline.GetDependsOnRequest():
		return "it depends on the user or the operation"
	}
	for _, name := range outline.GetRules() {
		switch rule := rules[name]; {
		case rule == nil:
		case rule.NotAudited:
			return "rule " + name + " is not audited"
		case rule.Failed > 0:
			return "rule " + name + " could not judge every workload"
		}
	}
	return ""
}
