package claims

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestReleasedClaimsOpenWhole(t *testing.T) {
	text, err := os.ReadFile("../../../../deploy/test/compat/testdata/820d8d1/claims.json")
	if err != nil {
		t.Fatal(err)
	}
	var stored struct{ Items []ValueClaim }
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	ingress := func(namespace, name string) holder {
		return holder{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses", Kind: "Ingress", Namespace: namespace, Name: name}
	}
	const rule, domain = "one-owner-per-host", "Ingress.networking.k8s.io"
	want := []claimSpec{
		{
			Rule: rule, Domain: domain, Value: "blog.example.com", Holder: ingress("web", "blog"), Nonce: "6563HYCQ4SC7F",
			Pending: []pendingWrite{{Name: "blog", UID: "0db27e92-1b85-4b73-b2f5-d87d06b3d9cd"}},
		},
		{Rule: rule, Domain: domain, Value: "shop.example.com", Holder: ingress("shop", "storefront"), Nonce: "4BXZEXTBO574Q"},
	}
	if len(stored.Items) != len(want) {
		t.Fatalf("got %d claims, want %d", len(stored.Items), len(want))
	}
	for i, claim := range stored.Items {
		if difference := cmp.Diff(want[i], claim.Spec); difference != "" {
			t.Errorf("-want +got:\n%s", difference)
		}
		if name := claimName(&gavelv1.Claim{Rule: rule, Domain: domain, Value: want[i].Value}); name != claim.Name {
			t.Errorf("%s is now claimed as %s, but is stored as %s", want[i].Value, name, claim.Name)
		}
	}
}
