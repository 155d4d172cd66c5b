package quotaview

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

func TestBar(t *testing.T) {
	for _, c := range []struct{ hard, used, reserved, want string }{
		{"1000", "1", "0", "[#...................]   0%"},
		{"1000", "999", "0", "[###################.]  99%"},
		{"1Gi", "512Mi", "512Mi", "[##########++++++++++] 100%"},
		{"2", "3", "0", "[####################] 150%"},
		{"0", "0", "0", "[....................]   0%"},
		{"0", "1", "0", "[####################] over"},
	} {
		if got := bar(resource.MustParse(c.hard), resource.MustParse(c.used), resource.MustParse(c.reserved), terminal.Palette{}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestProblemsAreShownAsText(t *testing.T) {
	var quota quotaapi.Quota
	quota.Spec.Quota.Hard = corev1.ResourceList{"\x1b[2J": resource.MustParse("1")}
	quota.Status.Conditions = []metav1.Condition{
		{Type: quotaapi.Counted, Status: metav1.ConditionTrue, Reason: "Counted"},
		{Type: quotaapi.Enforced, Status: metav1.ConditionFalse, Reason: "UnknownResourceName", Message: "\x1b[2J"},
		{Type: quotaapi.Exceeded, Status: metav1.ConditionFalse, Reason: "WithinLimits"},
	}
	view := Of(&quota)
	var out strings.Builder
	if err := Write(&out, []View{view}, terminal.Palette{}); err != nil {
		t.Fatal(err)
	}
	text := out.String()
	if len(view.Problems) != 1 || strings.Contains(text, "\x1b") || !strings.Contains(text, `UnknownResourceName: \x1b[2J`) || !strings.Contains(text, "not counted") {
		t.Errorf("got\n%s", text)
	}
}
