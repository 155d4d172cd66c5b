package compare

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli/internal/audit"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	constraintsGroup = "constraints.gatekeeper.sh"
	auditPoint       = "audit.gatekeeper.sh"
	// maxStatusMessage is in bytes, and includes the dots that end a shortened message.
	maxStatusMessage = 256
)

// gatekeeper reads the status of Constraints.
type gatekeeper struct{}

type constraint struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		EnforcementAction        string `json:"enforcementAction"`
		ScopedEnforcementActions []struct {
			EnforcementPoints []enforcementPoint `json:"enforcementPoints"`
		} `json:"scopedEnforcementActions"`
	} `json:"spec"`
	Status struct {
		AuditTimestamp  metav1.Time `json:"auditTimestamp"`
		TotalViolations int         `json:"totalViolations"`
		Violations      []struct {
			Group     string `json:"group"`
			Version   string `json:"version"`
			Kind      string `json:"kind"`
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
			Message   string `json:"message"`
		} `json:"violations"`
	} `json:"status"`
}

type enforcementPoint struct {
	Name string `json:"name"`
}

func (gatekeeper) Name() string { return "Gatekeeper" }

func (gatekeeper) Read(ctx context.Context, cluster *audit.Options) (records []Recorded, _ error) {
	objects, err := cluster.ReadGroup(ctx, constraintsGroup)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, errors.New("nothing to compare with: there are no Constraints, whose status has Gatekeeper's audit")
	}
	for _, object := range objects {
		var c constraint
		if err := json.Unmarshal(object.JSON, &c); err != nil {
			return nil, unreadable(object, "the Constraint "+plaintext.Line(c.Kind+"/"+c.Metadata.Name), err)
		}
		if c.isAudited() {
			records = append(records, c.record())
		}
	}
	return records, nil
}

func (c *constraint) isAudited() bool {
	for _, scoped := range c.Spec.ScopedEnforcementActions {
		if slices.ContainsFunc(scoped.EnforcementPoints, func(point enforcementPoint) bool { return point.Name == auditPoint || point.Name == "*" }) {
			return true
		}
	}
	return c.Spec.EnforcementAction != "scoped"
}

func (c *constraint) record() Recorded {
	status := &c.Status
	recorded := Recorded{Rule: c.Kind + "/" + c.Metadata.Name, Time: status.AuditTimestamp.UTC(), Unlisted: max(0, status.TotalViolations-len(status.Violations))}
	for _, v := range status.Violations {
		recorded.Violations = append(recorded.Violations, Violation{
			APIVersion: schema.GroupVersion{Group: v.Group, Version: v.Version}.String(), Kind: v.Kind, Namespace: v.Namespace, Name: v.Name, Message: v.Message,
		})
	}
	return recorded
}

// constraintName is Kind/name. No name of a Kubernetes object starts with a capital.
var constraintName = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*/[^/]+$`)

func (gatekeeper) Owns(interest *gavelv1.Interest) bool {
	return interest.GetLanguage() == "gatekeeper" && constraintName.MatchString(interest.GetRule())
}

func (gatekeeper) IsShortened(recorded, whole string) bool {
	start, hasDots := strings.CutSuffix(recorded, "...")
	// The cut may fall inside a character, whose first bytes are then stored as replacement characters.
	return hasDots && len(recorded) >= maxStatusMessage && len(whole) > maxStatusMessage && strings.HasPrefix(whole, strings.TrimRight(start, string(utf8.RuneError)))
}
