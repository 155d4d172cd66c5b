package claims

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/adapter/internal/ledger/effects"
	"github.com/gavel-policy/gavel/adapter/internal/ledger/storage"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestClaimNamesAreStable(t *testing.T) {
	// printf '5:hosts25:Ingress.networking.k8s.io11:example.com' | sha256sum | head -c 40
	const want = "7980348217f14858b511de6250d0d45be4364bc7"
	if got := claimName(&gavelv1.Claim{Rule: "hosts", Domain: "Ingress.networking.k8s.io", Value: "example.com"}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWritesPastTheCapShareOneEntryThatCanOnlyExpire(t *testing.T) {
	write := effects.Write{Namespace: "shop", Name: "web", UID: "first"}
	claim := newClaim(write, &gavelv1.Claim{Value: "example.com"})
	for i := range 2 * maxPendingWrites {
		write.UID = types.UID(fmt.Sprint(i))
		next := claim.renewed(write, claim.Spec.Holder)
		if next.Spec.Nonce == claim.Spec.Nonce {
			t.Fatal("an admitted write did not restart the wait for expiry")
		}
		claim = next
	}
	pending := claim.Spec.Pending
	if last := pending[len(pending)-1]; len(pending) != maxPendingWrites+1 || last.endedBy(storage.Object{}) {
		t.Errorf("got %d entries, the last of them %+v", len(pending), last)
	}
}

func TestWhenALiveReadShowsThatAWriteHasEnded(t *testing.T) {
	stored := storage.Object{ObjectMeta: metav1.ObjectMeta{UID: "u", ResourceVersion: "7"}}
	for name, c := range map[string]struct {
		write  pendingWrite
		stored storage.Object
		want   bool
	}{
		"a create that is stored":             {pendingWrite{UID: "u"}, stored, true},
		"a create that may yet arrive":        {pendingWrite{UID: "u"}, storage.Object{}, false},
		"a create behind another object":      {pendingWrite{UID: "other"}, stored, false},
		"an update of the stored version":     {pendingWrite{UID: "u", ResourceVersion: "7"}, stored, false},
		"an update of an earlier version":     {pendingWrite{UID: "u", ResourceVersion: "6"}, stored, true},
		"an update of an object that is gone": {pendingWrite{UID: "u", ResourceVersion: "7"}, storage.Object{}, true},
	} {
		if got := c.write.endedBy(c.stored); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
