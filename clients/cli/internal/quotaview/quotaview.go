// Package quotaview shows what quotas allow, use and reserve.
package quotaview

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

const (
	barWidth = 20
	// nearlyFull is the share from which a bar is coloured as a caution.
	nearlyFull = 0.8
)

// View is one quota. Its JSON is the output of "gavel quota -o json".
type View struct {
	Name string              `json:"name"`
	Hard corev1.ResourceList `json:"hard"`
	Usage
	Namespaces []Share `json:"namespaces"`
	// Problems are the conditions that need attention.
	Problems []string `json:"problems"`
}

// Usage leaves out the names that are not counted.
type Usage struct {
	Used     corev1.ResourceList `json:"used"`
	Reserved corev1.ResourceList `json:"reserved"`
}

// Share is one namespace's part of a quota.
type Share struct {
	Namespace string `json:"namespace"`
	Usage
}

func usageOf(used, reserved corev1.ResourceList) Usage {
	names := quotaapi.Names(used)
	usage := Usage{Used: quotaapi.Zeros(names), Reserved: quotaapi.Zeros(names)}
	quotaapi.AddTo(usage.Used, used)
	quotaapi.AddTo(usage.Reserved, reserved)
	return usage
}

// Of summarises a quota.
func Of(quota *quotaapi.Quota) View {
	status, reserved := quota.Status, quota.Status.ReservedByNamespace()
	view := View{
		Name: quota.Name, Hard: quota.Spec.Quota.Hard, Usage: usageOf(status.Total.Used, status.Reserved(nil)),
		Namespaces: []Share{}, Problems: []string{},
	}
	shares, err := status.Shares()
	if err != nil {
		view.Problems = append(view.Problems, "Unreadable: "+err.Error())
	}
	for _, share := range shares {
		view.Namespaces = append(view.Namespaces, Share{share.Namespace, usageOf(share.Status.Used, reserved[share.Namespace])})
	}
	if status.ObservedGeneration != quota.Generation {
		view.Problems = append(view.Problems, "NotCounted: no adapter with a cluster-quota rule has counted this spec yet")
	}
	for _, condition := range status.Conditions {
		if (condition.Status == metav1.ConditionTrue) == (condition.Type == quotaapi.Exceeded) {
			view.Problems = append(view.Problems, condition.Reason+": "+condition.Message)
		}
	}
	return view
}

// Write draws a table for each quota, with a row for each resource name and, below it, for each namespace.
func Write(out io.Writer, views []View, palette terminal.Palette) error {
	var text strings.Builder
	for i, view := range views {
		if i > 0 {
			text.WriteString("\n")
		}
		view.write(&text, palette)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (v View) write(text *strings.Builder, palette terminal.Palette) {
	fmt.Fprintln(text, palette.Strong(plaintext.Line(v.Name)))
	for _, problem := range v.Problems {
		fmt.Fprintln(text, "  "+palette.Caution(plaintext.Line(problem)))
	}
	if len(v.Namespaces)+len(v.Problems) == 0 {
		fmt.Fprintln(text, "  "+palette.Faint("It selects no namespace."))
	}
	// Writes to a strings.Builder do not fail. Only the last column is coloured, so escapes do not shift any.
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = fmt.Fprintln(table, "  "+strings.Join(cells, "\t")) }
	row("RESOURCE", "HARD", "USED", "RESERVED", "USAGE")
	for _, name := range quotaapi.Names(v.Hard) {
		hard := v.Hard[name]
		usageRow := func(label, limit string, usage Usage) {
			used, reserved := usage.Used[name], usage.Reserved[name]
			row(plaintext.Line(label), limit, used.String(), reserved.String(), bar(hard, used, reserved, palette))
		}
		if _, counted := v.Used[name]; !counted {
			row(plaintext.Line(string(name)), hard.String(), "-", "-", "not counted")
			continue
		}
		usageRow(string(name), hard.String(), v.Usage)
		for _, share := range v.Namespaces {
			usageRow("  "+share.Namespace, "", share.Usage)
		}
	}
	_ = table.Flush()
}

// bar draws what is used as # and what is reserved as +. It is full only when nothing is left.
func bar(hard, used, reserved resource.Quantity, palette terminal.Palette) string {
	share := func(amount float64) float64 {
		if amount == 0 {
			return 0
		}
		return amount / hard.AsFloat64Slow()
	}
	cells := func(share float64) int {
		if share >= 1 {
			return barWidth
		}
		return min(int(math.Ceil(max(share, 0)*barWidth-1e-9)), barWidth-1)
	}
	taken := share(used.AsFloat64Slow() + reserved.AsFloat64Slow())
	usedCells := cells(share(used.AsFloat64Slow()))
	takenCells := max(cells(taken), usedCells)
	drawn := "[" + strings.Repeat("#", usedCells) + strings.Repeat("+", takenCells-usedCells) + strings.Repeat(".", barWidth-takenCells) + "]"
	if math.IsInf(taken, 0) {
		return palette.Bad(drawn + " over")
	}
	switch drawn += fmt.Sprintf(" %3.0f%%", math.Floor(taken*100+1e-9)); {
	case taken >= 1:
		return palette.Bad(drawn)
	case taken >= nearlyFull:
		return palette.Caution(drawn)
	default:
		return drawn
	}
}
