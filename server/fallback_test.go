package server_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/server"
)

func outline(t *testing.T, decider *server.Server) *gavelv1.DescribeResponse {
	t.Helper()
	description, err := decider.Describe(t.Context(), &gavelv1.DescribeRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return description
}

func TestTheFallbackServesUntilThePoliciesLoad(t *testing.T) {
	options := optionsFor(t, rule("bad", "mode: loud"))
	options.FallbackPolicies, options.ReloadInterval = optionsFor(t, rule("old", "settings: {refuse: x}")).Policies, 10*time.Millisecond
	decider, _ := serve(t, options)
	expect(t, call(t, decider, create(configMap(""))), "deny", "old Refused deny")
	if got := outline(t, decider).GetLoadError(); !strings.Contains(got, "loud") {
		t.Errorf("the load error is %q", got)
	}

	write(t, filepath.Join(options.Policies[0], "policies.yaml"), rule("new", "settings: {refuse: x}"))
	if err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return outline(t, decider).GetLoadError() == "", nil
	}); err != nil {
		t.Fatal(err)
	}
	expect(t, call(t, decider, create(configMap(""))), "deny", "new Refused deny")
	want, err := manifest.FolderDigest(options.Policies[0])
	if got := outline(t, decider).GetFolderDigests(); err != nil || !slices.Equal(got, []string{want}) {
		t.Errorf("the folder digests are %v, want %s (%v)", got, want, err)
	}
}

func TestWithNoGoodFallbackThePoliciesMistakesAreReported(t *testing.T) {
	options := optionsFor(t, rule("bad", "mode: loud"))
	options.FallbackPolicies = []string{t.TempDir()}
	if _, err := server.New(options); err == nil || !strings.Contains(err.Error(), "loud") {
		t.Errorf("got %v", err)
	}
}

func TestThePolicyDigestGoesOnlyByWhatTheDocumentsSay(t *testing.T) {
	digest := func(version string, documents ...string) string {
		options := optionsFor(t, documents...)
		options.Version, options.FallbackPolicies = version, optionsFor(t, rule("old", "")).Policies
		decider, err := server.New(options)
		if err != nil {
			t.Fatal(err)
		}
		return outline(t, decider).GetPolicyDigest()
	}
	a, b := rule("a", ""), rule("b", "")
	both := digest("v1", a, b)
	if other := digest("v2", b, "# a comment\n", a); both == "" || other != both {
		t.Errorf("another build and layout give %q, not %q", other, both)
	}
	if refused := digest("v1", a, b, rule("bad", "mode: loud")); refused == "" || refused == both || digest("v1", a) == both {
		t.Error("other documents have no digest of their own")
	}
	if unparsed := digest("v1", a, b, "---\n{"); unparsed != "" {
		t.Errorf("files that do not parse have the digest %q", unparsed)
	}
}
