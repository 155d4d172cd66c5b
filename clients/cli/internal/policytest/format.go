// Package policytest reads and runs the files of gavel test.
package policytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/text/timestamp"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The type of a test document.
const (
	APIVersion = "gavel.dev/v1"
	Kind       = "Test"
)

// Test is one document of a test file. Users keep these files, so fields may be added but never changed.
type Test struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            Spec              `json:"spec"`
}

// Spec is a list of cases and what they share. Its paths are relative to the test file.
type Spec struct {
	// Policies are files and folders. Unset: the test file's own folder.
	Policies []string `json:"policies,omitempty"`
	Setting  `json:",inline"`
	Cases    []Case `json:"cases"`
}

// Setting is the world in which a case runs. A case's state adds to the spec's; its other fields replace the spec's.
type Setting struct {
	// State, when set, is the whole cluster, even if it is empty.
	State     []Objects                  `json:"state,omitzero"`
	User      *authenticationv1.UserInfo `json:"user,omitempty"`
	Now       *Time                      `json:"now,omitempty"`
	Namespace string                     `json:"namespace,omitempty"`
	// Rules, when set, are the only ones whose findings and verdict are compared.
	Rules []string `json:"rules,omitempty"`
	// Pods also judges what a workload's controller would make.
	Pods *bool `json:"pods,omitempty"`
}

// Case is one write and what should come of it. It has either Request, or Object, OldObject or both.
type Case struct {
	Name    string `json:"name"`
	Setting `json:",inline"`
	// Object is a manifest, or an AdmissionReview. Alone it is created, and with OldObject it is updated.
	Object *Objects `json:"object,omitempty"`
	// OldObject alone is deleted.
	OldObject *Objects `json:"oldObject,omitempty"`
	// Request is judged as it stands.
	Request *admissionv1.AdmissionRequest `json:"request,omitempty"`
	// Phase, PhaseMutate or PhaseValidate, runs only that half of a Request or review.
	Phase string `json:"phase,omitempty"`
	// Facts are recorded answers, which come before State.
	Facts  []Fact      `json:"facts,omitempty"`
	Expect Expectation `json:"expect"`
}

// The values of Case.Phase.
const (
	PhaseMutate   = "mutate"
	PhaseValidate = "validate"
)

// Expectation is compared with the outcome. What it leaves unset is not compared.
type Expectation struct {
	Verdict report.Verdict `json:"verdict,omitempty"`
	// Findings has one entry for each finding, in any order. Excused findings may be left out.
	Findings []ExpectedFinding `json:"findings,omitzero"`
	// Changed says whether any rule mutates the object.
	Changed *bool `json:"changed,omitempty"`
	// Object is the whole object after mutation.
	Object *Objects `json:"object,omitempty"`
}

// ExpectedFinding matches a finding on the fields that it sets.
type ExpectedFinding struct {
	Rule  string `json:"rule"`
	Code  string `json:"code,omitempty"`
	Field string `json:"field,omitempty"`
	// Message is any part of the message.
	Message string `json:"message,omitempty"`
	// Actions, when unset, stands for any action. An empty list stands for an excused finding.
	Actions []report.Action `json:"actions,omitzero"`
	// Failed must be set for a rule that could not run, so that an error never passes for a violation.
	Failed bool `json:"failed,omitempty"`
}

// Objects is written as a path, or as an object.
type Objects struct {
	Path   string
	Inline json.RawMessage
}

// UnmarshalJSON takes a string for a path.
func (o *Objects) UnmarshalJSON(text []byte) error {
	if text[0] == '{' {
		return o.Inline.UnmarshalJSON(text)
	}
	if json.Unmarshal(text, &o.Path) != nil || o.Path == "" {
		return errors.New("must be an object, or the path of a file")
	}
	return nil
}

// MarshalJSON is the inverse of UnmarshalJSON.
func (o Objects) MarshalJSON() ([]byte, error) {
	if o.Inline != nil {
		return o.Inline, nil
	}
	return json.Marshal(o.Path)
}

// Time is written in RFC 3339, or as a date. Unlike metav1.Time it keeps fractions of a second.
type Time struct{ time.Time }

// UnmarshalJSON takes a date for its first instant in UTC.
func (t *Time) UnmarshalJSON(text []byte) error {
	var isTime bool
	if t.Time, isTime = timestamp.ParseOrDate(strings.Trim(string(text), `"`)); !isTime {
		return fmt.Errorf("must be a time such as 2027-03-01T00:00:00Z, not %.64s", text)
	}
	return nil
}

// Fact is a query and its answer, written as in the JSON form of the gRPC API.
type Fact struct{ Recorded *gavelv1.Fact }

// UnmarshalJSON refuses unknown fields.
func (f *Fact) UnmarshalJSON(text []byte) error {
	f.Recorded = &gavelv1.Fact{}
	return protojson.Unmarshal(text, f.Recorded)
}

// MarshalJSON is the inverse of UnmarshalJSON.
func (f Fact) MarshalJSON() ([]byte, error) { return protojson.Marshal(f.Recorded) }
