package clusterquota

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	"github.com/gavel-policy/gavel/rules"
)

const (
	codeMustSpecify = "QuotaMustSpecify"
	codeNegative    = "QuotaUsageNegative"
)

// applicable is a quota that limits the request's kind.
type applicable struct {
	*quotaapi.Quota
	// relevant has the names in the quota that the kind can use.
	relevant []corev1.ResourceName
}

// charge keeps what the quota limits and the write increases.
func (a applicable) charge(usage corev1.ResourceList) rules.Charge {
	amount := quotamath.Mask(usage, a.relevant)
	maps.DeleteFunc(amount, func(_ corev1.ResourceName, quantity resource.Quantity) bool { return quantity.Sign() <= 0 })
	return rules.Charge{
		Ledger: rules.Ledger{Kind: quotaapi.Kind, Name: a.Name, UID: a.UID, Generation: a.Generation},
		Amount: amount,
		Limit:  quotamath.Mask(a.Spec.Quota.Hard, quotamath.ResourceNames(amount)),
	}
}

func validate(_ context.Context, request *rules.Request) (rules.Result, error) {
	if !isCharged(request) {
		return rules.Result{Skipped: "quotas do not charge this request"}, nil
	}
	isCreate := request.Operation == admissionv1.Create
	quotas, current, err := applying(request, reading{withStatus: !isCreate})
	if err != nil {
		return rules.Result{}, err
	}
	if len(quotas) == 0 {
		return rules.Result{Skipped: "no quota limits this object in its namespace"}, nil
	}
	write := writeOf(request)
	var old consumer
	if write.ResourceVersion != "" {
		if old, err = consumerOf(write.Resource, request.OldObject, reading{withStatus: true}); err != nil {
			return rules.Result{}, err
		}
	}

	var result rules.Result
	var unfit, negative, exceeded rules.Finding
	if names := quotamath.IsNegative(current.usage); len(names) > 0 {
		negative = rules.Finding{Code: codeNegative, Message: "quota usage is negative for resource(s): " + quotaapi.JoinNames(names)}
	}
	for _, quota := range quotas {
		if unfit.Code == "" {
			unfit = quota.precondition(current)
		}
		added := current.usage
		if old.usage != nil && old.inScopes(quota.Spec.Quota) {
			added = quotamath.Subtract(added, old.usage)
		}
		charge := quota.charge(added)
		if len(charge.Amount) == 0 {
			continue
		}
		result.Charges = append(result.Charges, charge)
		// Whether provisional reservations stand is for the enforcer to find out, as it can wait.
		demand := quotaapi.Demand{Key: write.Key(), Amount: charge.Amount, Limit: charge.Limit}
		if message := quota.CertainExcess(demand); message != "" {
			finding := rules.Finding{Code: quotaapi.CodeExceeded, Message: message}
			// The writes that the room is reserved for may have failed.
			if quota.FitsButForReservations(demand) {
				finding.Reason = metav1.StatusReasonTooManyRequests
			}
			if exceeded.Code == "" || exceeded.Reason != "" && finding.Reason == "" {
				exceeded = finding
			}
		}
	}
	for _, finding := range []rules.Finding{unfit, negative, exceeded} {
		if finding.Code != "" {
			result.Findings = []rules.Finding{finding}
			break
		}
	}
	return result, nil
}

func writeOf(request *rules.Request) quotaapi.Write {
	return quotaapi.Write{
		Resource: request.Target.Resource.GroupResource(), Namespace: request.Namespace, Name: request.Object.Name(),
		ResourceVersion: request.OldObject.Text("metadata", "resourceVersion"),
	}
}

// precondition says why the object cannot be held to the quota, if it cannot.
func (a applicable) precondition(object consumer) rules.Finding {
	if missing := unspecified(object.pod, a.relevant); missing != "" {
		return rules.Finding{Code: codeMustSpecify, Message: fmt.Sprintf("failed quota: %s: must specify %s", a.Name, missing)}
	}
	if !a.Status.HasUsed(a.relevant) {
		return rules.Finding{Code: quotaapi.CodeNotCounted, Message: a.NotCounted(a.relevant), Reason: metav1.StatusReasonTooManyRequests}
	}
	return rules.Finding{}
}

func meter(_ context.Context, request *rules.Request) (rules.Result, error) {
	if !isCharged(request) {
		return rules.Result{}, nil
	}
	quotas, stored, err := applying(request, reading{withStatus: true, now: request.Now})
	var result rules.Result
	for _, quota := range quotas {
		if charge := quota.charge(stored.usage); len(charge.Amount) > 0 {
			result.Charges = append(result.Charges, charge)
		}
	}
	return result, err
}

func isCharged(request *rules.Request) bool {
	target, subresource := request.Target.Resource.GroupResource(), request.Target.Subresource
	switch {
	case request.ClusterScoped() || request.Object == nil || quotaapi.IsExempt(target):
		return false
	case request.Operation == admissionv1.Create:
		return subresource == ""
	case target == quotaapi.Pods && subresource == "":
		return hasDeadline(request.Object) != hasDeadline(request.OldObject)
	case target == quotaapi.Pods:
		return subresource == "resize"
	default:
		return subresource == "" && quotaapi.UsageDependsOnContent(target)
	}
}

func hasDeadline(pod *rules.Object) bool {
	return (*jsondoc.Document)(pod).Root().Get("spec", "activeDeadlineSeconds").IsSet()
}

// applying returns, by name, the quotas that limit the request's object, and that object priced.
// The object is not decoded unless some quota names its kind.
func applying(request *rules.Request, how reading) (quotas []applicable, object consumer, err error) {
	// A namespace that cannot be found must not pass as one that no quota selects.
	_, namespaceErr := request.NamespaceObject()
	selecting, err := request.Find(quotasSelecting(request.Namespace))
	if err = cmp.Or(namespaceErr, err); err != nil {
		return nil, object, err
	}
	target, own := request.Target.Resource.GroupResource(), writeOf(request).Key()
	for _, stored := range selecting {
		quota, err := readQuota(stored, own)
		if err != nil {
			return nil, object, fmt.Errorf("quota %s: %w", stored.Name(), err)
		}
		var relevant []corev1.ResourceName
		for name := range quota.Spec.Quota.Hard {
			if user, known := quotaapi.ResourceOf(name); known && user == target {
				relevant = append(relevant, name)
			}
		}
		if len(relevant) == 0 {
			continue
		}
		if object.usage == nil {
			if object, err = consumerOf(target, request.Object, how); err != nil {
				return nil, object, err
			}
		}
		if object.inScopes(quota.Spec.Quota) {
			quotas = append(quotas, applicable{quota, relevant})
		}
	}
	return quotas, object, nil
}
