package clusterquota

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	"github.com/gavel-policy/gavel/rules"
)

// otherWrites is the key under which readQuota adds up reservations. No write has it.
const otherWrites quotaapi.Key = "others"

var errNotAMap = errors.New("expected a map")

// readQuota reads what decides on one write: of the reservations its own, and the sum of the others
// that are not provisional. A busy quota has hundreds, and decoding them all took most of a decision.
func readQuota(stored *rules.Object, own quotaapi.Key) (*quotaapi.Quota, error) {
	root, quota := (*jsondoc.Document)(stored).Root(), new(quotaapi.Quota)
	quota.Name, quota.UID, quota.Generation = stored.Name(), types.UID(stored.Text("metadata", "uid")), root.Get("metadata", "generation").Int()
	spec, status := root.Member("spec"), root.Member("status")
	total, reservations := status.Member("total"), status.Member("reservations")
	if !isMap(spec) || !isMap(status) || !isMap(total) || !isMap(reservations) {
		return nil, fmt.Errorf("spec, status, status.total or status.reservations: %w", errNotAMap)
	}
	fields, _ := spec.Untyped().(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &quota.Spec); err != nil {
		return nil, fmt.Errorf("spec: %w", err)
	}
	quota.Status.Total.Used = corev1.ResourceList{}
	if err := addAmounts(quota.Status.Total.Used, total.Member("used")); err != nil {
		return nil, fmt.Errorf("status.total.used: %w", err)
	}
	quota.Status.Reservations = map[quotaapi.Key]quotaapi.Reservation{otherWrites: {Amount: corev1.ResourceList{}}}
	for _, entry := range reservations.Children() {
		if err := addReservation(quota.Status.Reservations, entry, own); err != nil {
			return nil, fmt.Errorf("status.reservations[%s]: %w", entry.Key(), err)
		}
	}
	return quota, nil
}

func addReservation(to map[quotaapi.Key]quotaapi.Reservation, entry jsondoc.Value, own quotaapi.Key) error {
	isOwn, amount, counted := quotaapi.Key(entry.Key()) == own, entry.Member("amount"), entry.Member("counted")
	switch {
	case !isMap(entry):
		return errNotAMap
	case !isOwn && entry.Member("provisional").Bool():
		return nil
	case !isOwn && !counted.IsSet():
		return addAmounts(to[otherWrites].Amount, amount)
	}
	whole := quotaapi.Reservation{Amount: corev1.ResourceList{}, Counted: corev1.ResourceList{}}
	err := errors.Join(addAmounts(whole.Amount, amount), addAmounts(whole.Counted, counted))
	to[quotaapi.Key(entry.Key())] = whole
	return err
}

func addAmounts(sum corev1.ResourceList, amounts jsondoc.Value) error {
	if !isMap(amounts) {
		return errNotAMap
	}
	for _, amount := range amounts.Children() {
		text, _ := amount.ScalarText()
		quantity, err := resource.ParseQuantity(text)
		if err != nil {
			return fmt.Errorf("%s: %w", amount.Key(), err)
		}
		total := sum[corev1.ResourceName(amount.Key())]
		total.Add(quantity)
		sum[corev1.ResourceName(amount.Key())] = total
	}
	return nil
}

// isMap also accepts what is absent or null, which reads as empty.
func isMap(value jsondoc.Value) bool { return value.Kind() == jsondoc.Object || !value.IsSet() }
