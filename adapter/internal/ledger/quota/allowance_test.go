package quota

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/internal/stored/quotaapi"
)

func TestTheUsualAllowanceIsAQuarterOfTheRoomAtMost(t *testing.T) {
	cpu := func(amount int64) corev1.ResourceList {
		return corev1.ResourceList{"cpu": *quantity.NewQuantity(amount, quantity.DecimalSI)}
	}
	for _, c := range []struct{ writes, free, want int64 }{{7, 1e6, 0}, {8, 1e6, 64}, {8, 255, 48}, {8, 80, 20}, {8, 63, 0}} {
		a, now := newAllowance(&NewReserver(effects.Env{}, nil, nil, TermsFor(time.Minute)).terms), time.Now()
		a.recent = slices.Repeat([]request{{now, cpu(1)}}, int(c.writes))
		var quota quotaapi.Quota
		quota.Spec.Quota.Hard, quota.Status.Total.Used = cpu(c.free+5), cpu(5)
		if got := a.size(&quota, nil, now); got.Cpu().Value() != c.want {
			t.Errorf("%+v: got %s", c, got.Cpu())
		}
	}
}
