package quotaapi

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// AddTo adds amount to sum, in place.
func AddTo(sum, amount corev1.ResourceList) {
	for name, quantity := range amount {
		total := sum[name].DeepCopy()
		total.Add(quantity)
		sum[name] = total
	}
}

// Zeros returns a list with nothing of each name.
func Zeros(names []corev1.ResourceName) corev1.ResourceList {
	zeros := make(corev1.ResourceList, len(names))
	for _, name := range names {
		zeros[name] = resource.Quantity{Format: resource.DecimalSI}
	}
	return zeros
}

// ParseAmounts reads the amount or the limit of a charge on the wire.
func ParseAmounts(texts map[string]string) (corev1.ResourceList, error) {
	list := make(corev1.ResourceList, len(texts))
	for name, text := range texts {
		quantity, err := resource.ParseQuantity(text)
		if err != nil {
			return nil, fmt.Errorf("%s=%s: %w", name, text, err)
		}
		list[corev1.ResourceName(name)] = quantity
	}
	return list, nil
}

// Print writes the named amounts as Kubernetes' quota messages do: cpu=2,pods=1.
func Print(list corev1.ResourceList, names []corev1.ResourceName) string {
	pairs := make([]string, len(names))
	for i, name := range names {
		quantity := list[name]
		pairs[i] = string(name) + "=" + quantity.String()
	}
	return strings.Join(pairs, ",")
}
