package rules

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Result is what a rule has to say. The zero Result allows.
type Result struct {
	// Findings must come in an order that depends on the request alone.
	Findings []Finding
	// Charges and Claims are due even beside findings, which a mode or an exception may excuse.
	Charges          []Charge
	Claims           []Claim
	AuditAnnotations map[string]string
	// Skipped says why the rule, having looked, does not apply. It only serves explanations.
	Skipped string
}

// Finding is one way in which a request breaks a rule.
type Finding struct {
	// Code is stable, so that an Exception can name it.
	Code string
	// Field is a path such as spec.containers[0].image, or empty.
	Field   string
	Message string
	// Reason is the denial's status reason. Empty: Forbidden. TooManyRequests makes clients retry.
	Reason metav1.StatusReason
	// Warning makes the finding warn where the rule would deny.
	Warning bool
	// Failed marks one check that could not run while others could. It falls under the failure policy.
	Failed bool
	// DependsOn lists every path of the object that the check reads, where Field does not tell, as when
	// it is empty. An update that leaves them alone is no new violation. Leave it empty if the check
	// reads the user or the time.
	DependsOn []string
	// DependsOnWrite says that the check also reads the user or the time, so that an unchanged Field does not
	// excuse an update. It still excuses a controller's, which only follows from a write that was judged.
	DependsOnWrite bool
	// Evidence is wanted only when Request.Explain is set.
	Evidence []Evidence
}

// Evidence is the value of one part of a failed expression.
type Evidence struct {
	Expression string
	Value      string
}

// FieldFindings turns validation errors into findings whose codes are their types:
// Invalid, Required, Forbidden and so on.
func FieldFindings(errs field.ErrorList) []Finding {
	var findings []Finding
	for _, err := range errs {
		code := strings.TrimPrefix(string(err.Type), "FieldValue")
		findings = append(findings, Finding{Code: code, Field: err.Field, Message: err.ErrorBody()})
	}
	return findings
}

// FieldCodes lists the codes that FieldFindings can give.
func FieldCodes() []string {
	return []string{"Duplicate", "Forbidden", "InternalError", "Invalid", "NotFound", "NotSupported", "Required", "TooFew", "TooLong", "TooMany", "TooShort", "TypeInvalid"}
}

// Charge is usage that the enforcer must reserve against one quota.
type Charge struct {
	Ledger Ledger
	Amount corev1.ResourceList
	Limit  corev1.ResourceList
}

// Ledger identifies the cluster-scoped object that holds a quota's usage, and the spec that was read.
type Ledger struct {
	Kind       schema.GroupVersionKind
	Name       string
	UID        types.UID
	Generation int64
}

// Claim is a value that only one holder may have.
type Claim struct {
	// Domain separates sets of values within one rule.
	Domain string
	Value  string
	// Field is where the object has the value.
	Field string
	// SharedInNamespace makes the object's namespace the holder.
	SharedInNamespace bool
	// Optional lets the write through, on the rule's own check, in a cluster where claims are not installed.
	Optional bool
}
