package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	kjson "k8s.io/apimachinery/pkg/util/json"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// compare lists how a decision differs from the API server's.
func (c *recordedCase) compare(object []byte, decision *gavelv1.Decision) error {
	err := c.answer.compare(decision, c.Mutated != nil)
	if slices.ContainsFunc(c.Alternatives, func(other answer) bool { return other.compare(decision, c.Mutated != nil) == nil }) {
		err = nil
	}
	return errors.Join(err, c.compareObject(object, decision), c.compareAudit(decision))
}

func (a *answer) compare(decision *gavelv1.Decision, mutating bool) error {
	if decision.GetAllowed() != a.Allowed || decision.GetVerdict() == gavelv1.Verdict_VERDICT_UNKNOWN {
		return fmt.Errorf("got %v, want allowed=%v %s", decision.GetVerdict(), a.Allowed, a.Message)
	}
	return errors.Join(a.compareDenial(decision, mutating), a.compareWarnings(decision))
}

func withAction(decision *gavelv1.Decision, action gavelv1.Action) []*gavelv1.Finding {
	return slices.DeleteFunc(slices.Clone(decision.GetFindings()), func(finding *gavelv1.Finding) bool {
		return !slices.Contains(finding.GetActions(), action)
	})
}

var (
	denial      = regexp.MustCompile(`(?s)[pP]olicy ['"]([^'"]*)['"](?: with binding '([^']*)')? denied request: (.*)`)
	reasonCodes = map[string]int{
		"Invalid": http.StatusUnprocessableEntity, "Forbidden": http.StatusForbidden,
		"RequestEntityTooLarge": http.StatusRequestEntityTooLarge, "InternalError": http.StatusInternalServerError,
	}
)

func (a *answer) compareDenial(decision *gavelv1.Decision, mutating bool) error {
	if a.Allowed {
		return nil
	}
	parts := denial.FindStringSubmatch(a.Message)
	for _, finding := range withAction(decision, gavelv1.Action_ACTION_DENY) {
		same := finding.GetMessage() == a.Message
		if parts != nil {
			// An unknown paramKind is the policy's fault, and Gavel may report it through a binding.
			same = finding.GetRule() == parts[1] && (parts[2] == "" || finding.GetBinding() == parts[2]) && finding.GetMessage() == parts[3]
		}
		// A mutating policy's failure has the code 403 with any reason. A finding has only a reason, and keeps the code.
		sameReason := finding.GetReason() == a.Reason || mutating && a.Code == http.StatusForbidden
		if same && sameReason && reasonCodes[finding.GetReason()] == a.Code {
			return nil
		}
	}
	return fmt.Errorf("no finding denies with %d %s: %s", a.Code, a.Reason, a.Message)
}

// compareWarnings allows for what an API server does to warnings on their way out: it drops repeats and
// those with a line break, and cuts long ones.
func (a *answer) compareWarnings(decision *gavelv1.Decision) error {
	const cutLength = 256
	var got []string
	for _, finding := range withAction(decision, gavelv1.Action_ACTION_WARN) {
		text := fmt.Sprintf("Validation failed for ValidatingAdmissionPolicy '%s' with binding '%s': %s", finding.GetRule(), finding.GetBinding(), finding.GetMessage())
		if !strings.Contains(text, "\n") && !slices.Contains(got, text) {
			got = append(got, text)
		}
	}
	same := func(got, want string) bool {
		return got == want || len(want) >= cutLength && strings.HasPrefix(got, want)
	}
	if !slices.EqualFunc(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(a.Warnings)), same) {
		return fmt.Errorf("got warnings %q, want %q", got, a.Warnings)
	}
	return nil
}

func (c *recordedCase) compareObject(object []byte, decision *gavelv1.Decision) error {
	if c.Mutated == nil || string(c.Mutated) == "null" {
		if c.Allowed && decision.GetJsonPatch() != "" {
			return fmt.Errorf("got the patch %s, want none", decision.GetJsonPatch())
		}
		return nil
	}
	if decision.GetJsonPatch() != "" {
		patch, err := jsonpatch.DecodePatch([]byte(decision.GetJsonPatch()))
		if err == nil {
			object, err = patch.Apply(object)
		}
		if err != nil {
			return err
		}
	}
	var got, want map[string]any
	if err := errors.Join(kjson.Unmarshal(object, &got), kjson.Unmarshal(c.Mutated, &want)); err != nil {
		return err
	}
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("the mutated object (-want +got):\n%s", diff)
	}
	return nil
}

// failureAnnotation is where an API server records the Audit action. Gavel has findings with that action instead.
const failureAnnotation = "validation.policy.admission.k8s.io/validation_failure"

func (c *recordedCase) compareAudit(decision *gavelv1.Decision) error {
	want := maps.Clone(c.AuditAnnotations)
	delete(want, failureAnnotation)
	if !maps.Equal(decision.GetAuditAnnotations(), want) {
		return fmt.Errorf("got audit annotations %q, want %q", decision.GetAuditAnnotations(), want)
	}
	var failures []struct{ Message, Policy, Binding string }
	if text, recorded := c.AuditAnnotations[failureAnnotation]; recorded {
		if err := json.Unmarshal([]byte(text), &failures); err != nil {
			return err
		}
	}
	audited := withAction(decision, gavelv1.Action_ACTION_AUDIT)
	if len(failures) == 0 && len(audited) > 0 {
		return errors.New("a finding is audited, but the API server audited none")
	}
	for _, failure := range failures {
		if !slices.ContainsFunc(audited, func(finding *gavelv1.Finding) bool {
			return finding.GetRule() == failure.Policy && finding.GetBinding() == failure.Binding && finding.GetMessage() == failure.Message
		}) {
			return fmt.Errorf("no finding audits %+v", failure)
		}
	}
	return nil
}
