package server_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
)

// counting is scripted, and counts what it compiles.
type counting struct {
	scripted
	compiled *atomic.Int64
}

func (c counting) Compile(settings rules.Settings) (*rules.Rule, error) {
	c.compiled.Add(1)
	return c.scripted.Compile(settings)
}

// synced is a server with a folder that the test writes, as an adapter would.
type synced struct {
	*server.Server
	t          *testing.T
	folder     string
	connection gavelv1.SyncServiceClient
	compiled   atomic.Int64
	languages  map[string]policyapi.Mode
}

func startSynced(t *testing.T, files ...string) *synced {
	s := &synced{t: t, folder: t.TempDir()}
	options := optionsFor(t, files...)
	options.Modules, options.SyncedPolicies, options.Now = []rules.Module{counting{compiled: &s.compiled}}, s.folder, testTime
	options.NamespaceLimits.MaxObjects = 2
	var connection *grpc.ClientConn
	s.Server, connection = serve(t, options)
	s.connection = gavelv1.NewSyncServiceClient(connection)
	return s
}

// inCluster gives a document the metadata of a cluster. Objects are as old as their uid is low.
func inCluster(uid, generation int, document string) string {
	parsed, err := policyapi.ParseObject(object(strings.Replace(document, "metadata: {",
		fmt.Sprintf(`metadata: {uid: "%d", generation: %d, creationTimestamp: "2026-01-01T00:00:%02[1]dZ", `, uid, generation), 1)).GetJson())
	if err != nil {
		panic(err)
	}
	return parsed.Text()
}

// sync takes each object as its current version, or as that and its last good one after a tab.
// It returns "name reason enforced-generation" for each that does not do what it says.
func (s *synced) sync(objects ...string) (said []string) {
	s.t.Helper()
	snapshot := policyapi.Snapshot{Languages: s.languages}
	for _, versions := range objects {
		current, lastGood, _ := strings.Cut(versions, "\t")
		snapshot.Objects = append(snapshot.Objects, policyapi.Versions{Current: current, LastGood: lastGood})
	}
	if err := snapshot.Write(s.folder); err != nil {
		s.t.Fatal(err)
	}
	response, err := s.connection.LoadSynced(s.t.Context(), &gavelv1.LoadSyncedRequest{})
	if err != nil {
		s.t.Fatal(err)
	}
	for _, each := range response.GetObjects() {
		if each.GetReason() != gavelv1.SyncedObject_REASON_UNSPECIFIED {
			said = append(said, fmt.Sprint(each.GetName(), " ", strings.TrimPrefix(each.GetReason().String(), "REASON_"), " ", each.GetEnforcedGeneration()))
		}
	}
	return said
}

func (s *synced) expectSync(want string, objects ...string) {
	s.t.Helper()
	if got := strings.Join(s.sync(objects...), ", "); got != want {
		s.t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFolderThatWasNeverSyncedIsNoPolicySet(t *testing.T) {
	s := startSynced(t, rule("file", "settings: {refuse: never}"))
	if _, err := s.Decide(t.Context(), create(configMap("data: {}"))); status.Code(err) != codes.Unavailable || s.Ready() == nil {
		t.Errorf("got %v, and the readiness %v", err, s.Ready())
	}
	s.expectSync("")
	if err := s.Ready(); err != nil {
		t.Error(err)
	}
	s.expectSync("", inCluster(1, 1, rule("object", "settings: {refuse: never}")))
	for _, damage := range []func(string) error{func(file string) error { return os.Truncate(file, 40) }, os.Remove} {
		if err := damage(policyapi.SnapshotFile(s.folder)); err != nil {
			t.Fatal(err)
		}
		if _, err := s.connection.LoadSynced(t.Context(), &gavelv1.LoadSyncedRequest{}); status.Code(err) != codes.FailedPrecondition {
			t.Errorf("got %v", err)
		}
		expect(t, call(t, s.Server, create(configMap("data: {}"))), "deny", "file Refused deny", "object Refused deny")
	}
}

func TestABrokenObjectAffectsNoOtherAndKeepsItsLastGoodVersion(t *testing.T) {
	s := startSynced(t, rule("taken", "settings: {forbid: [file]}"))
	const broken = "setings: {}"
	far := teamException("shop", "far", `rules: [own], owner: a, reason: b, expires: "2030-01-01T00:00:00Z"`)
	s.expectSync("edited INVALID 1, new INVALID 0, taken NAME_TAKEN 0, idle NO_SUCH_RULE 1, far INVALID 1, third LIMIT_EXCEEDED 0",
		inCluster(1, 2, rule("edited", broken))+"\t"+inCluster(1, 1, rule("edited", "settings: {refuse: never}")),
		inCluster(2, 1, rule("new", broken)),
		inCluster(3, 1, rule("taken", "settings: {refuse: never}")),
		inCluster(4, 1, exception("idle", "rules: [nothing], images: [a]")),
		inCluster(5, 2, far)+"\t"+inCluster(5, 1, teamException("shop", "far", "rules: [own], "+signed)),
		inCluster(8, 1, teamRule("shop", "third", refusesAll)),
		inCluster(6, 1, teamRule("shop", "own", refusesAll)),
		inCluster(7, 1, teamRule("shop", "second", refusesAll)))
	expect(t, call(t, s.Server, create(configMap("data: {file: x}"))), "deny",
		"shop/own Refused exception", "shop/second Refused deny", "edited Refused deny", "taken file deny")
}

func TestATeamsBrokenObjectIsNoWarningToOthers(t *testing.T) {
	s := startSynced(t)
	s.expectSync("platform INVALID 0, team INVALID 0", inCluster(1, 1, rule("platform", "setings: {}")), inCluster(2, 1, teamRule("bank", "team", "module: private")))
	description, _ := s.Describe(t.Context(), &gavelv1.DescribeRequest{})
	if warnings := description.GetWarnings(); len(warnings) != 1 || !strings.Contains(warnings[0].GetMessage(), "Rule platform") {
		t.Errorf("got %v", warnings)
	}
}

func autoscalersIn(version string) string {
	return "{resourceRules: [{apiGroups: [autoscaling], apiVersions: [" + version + "], resources: [horizontalpodautoscalers], operations: [CREATE]}]}"
}

// ruleIn conflicts with a rule that has another version.
func ruleIn(name, version string) string {
	return rule(name, "settings: {refuse: never}, match: "+autoscalersIn(version))
}

func TestWhatIsEnforcedNeverGivesWayToWhatIsNot(t *testing.T) {
	broken := func(generation int) string { return inCluster(1, generation, rule("old", "setings: {}")) }
	for name, c := range map[string]struct {
		stored []string
		tried  string
	}{
		"a last good version, to a new object": {[]string{broken(2) + "\t" + inCluster(1, 1, ruleIn("old", "v2"))}, inCluster(0, 1, ruleIn("new", "v1"))},
		"an edit that loaded, to a new object": {[]string{inCluster(1, 2, ruleIn("old", "v2")) + "\t" + inCluster(1, 1, ruleIn("old", "v1"))}, inCluster(0, 1, ruleIn("new", "v1"))},
		"an object, to an older one's mending": {[]string{broken(1), inCluster(2, 1, ruleIn("young", "v2"))}, inCluster(1, 2, ruleIn("old", "v1"))},
	} {
		s := startSynced(t)
		s.sync(c.stored...)
		response, err := s.connection.CheckObject(t.Context(), &gavelv1.CheckObjectRequest{Object: gavelv1.JSONObject(c.tried)})
		if response.GetObject().GetReason() != gavelv1.SyncedObject_REASON_INVALID {
			t.Errorf("%s: got %v, %v", name, response, err)
		}
	}
	young := inCluster(2, 1, ruleIn("young", "v2"))
	startSynced(t).expectSync("old INVALID 0", inCluster(1, 2, ruleIn("old", "v1")), young+"\t"+young)
}

func TestAPolicyInShadowDisplacesNoRule(t *testing.T) {
	s := startSynced(t)
	s.languages = map[string]policyapi.Mode{"admissionregistration.k8s.io": policyapi.Shadow}
	said := s.sync(
		inCluster(1, 1, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: shadow},
			spec: {validations: [{expression: "false"}], matchConstraints: `+autoscalersIn("v1")+"}}"),
		inCluster(2, 1, "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: shadow}, spec: {policyName: shadow, validationActions: [Deny]}}"),
		inCluster(3, 1, ruleIn("young", "v2")))
	if got := fmt.Sprint(said); strings.Contains(got, "young") || !strings.Contains(got, "shadow INVALID") {
		t.Errorf("got %s", got)
	}
}

func TestOfTwoObjectsThatConflictTheEditedOneGivesWay(t *testing.T) {
	startSynced(t).expectSync("old INVALID 1", inCluster(1, 2, ruleIn("old", "v1"))+"\t"+inCluster(1, 1, ruleIn("old", "v2")), inCluster(2, 1, ruleIn("young", "v2")))
	startSynced(t, ruleIn("file", "v2")).expectSync("old INVALID 0", inCluster(1, 1, ruleIn("old", "v1")), inCluster(2, 1, ruleIn("young", "v2")))
}

func TestAnEditCompilesOnlyThatObjectAndLeavesTheClusterRevision(t *testing.T) {
	s := startSynced(t, rule("file", "settings: {forbid: [a]}"))
	objects := []string{inCluster(1, 1, rule("object", "settings: {forbid: [a]}")), inCluster(2, 1, teamRule("shop", "a", refusesAll)), inCluster(3, 1, teamRule("shop", "b", refusesAll))}
	s.sync(objects...)
	for i, edited := range []string{inCluster(1, 2, rule("object", "settings: {forbid: [b]}")), inCluster(2, 2, teamRule("shop", "a", refusesAll+", mode: warn"))} {
		before, compiled := call(t, s.Server, createIn("bank", "v1", "Pod")), s.compiled.Load()
		objects[i] = edited
		s.sync(objects...)
		after := call(t, s.Server, createIn("bank", "v1", "Pod"))
		if count := s.compiled.Load() - compiled; count != 1 || after.GetRevision() == before.GetRevision() || (after.GetClusterRevision() == before.GetClusterRevision()) != (i == 1) {
			t.Errorf("edit %d compiled %d objects, and led from %v to %v", i, count, before, after)
		}
	}
}

func TestAnObjectIsCheckedAmongTheOthersWithoutBeingLoaded(t *testing.T) {
	s := startSynced(t)
	s.sync(inCluster(1, 1, teamRule("shop", "a", refusesAll)), inCluster(2, 1, teamRule("shop", "b", refusesAll)))
	for document, want := range map[string]string{
		inCluster(1, 2, teamRule("shop", "a", refusesAll+", mode: warn")): "UNSPECIFIED []",
		inCluster(1, 2, teamRule("shop", "a", refusesAll+", mod: warn")):  `INVALID [NamespacedRule "a": spec.mod: unknown field "mod"; did you mean "mode"?]`,
		inCluster(0, 1, teamRule("shop", "c", refusesAll)):                `LIMIT_EXCEEDED [NamespacedRule "c": the namespace already has 2`,
		inCluster(0, 1, teamRule("bank", "c", refusesAll)):                "UNSPECIFIED []",
	} {
		response, err := s.connection.CheckObject(t.Context(), &gavelv1.CheckObjectRequest{Object: gavelv1.JSONObject(document)})
		if got := fmt.Sprint(response.GetObject().GetReason(), " ", response.GetObject().GetProblems()); err != nil || !strings.Contains(got, want) {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
	expect(t, call(t, s.Server, createIn("bank", "v1", "Pod")), "allow")
}

// stalling compiles a namespace's rule only once it is let go.
type stalling struct {
	scripted
	entered, letGo chan struct{}
}

func (s stalling) Compile(settings rules.Settings) (*rules.Rule, error) {
	if settings.Namespace == "shop" {
		s.entered <- struct{}{}
		<-s.letGo
	}
	return s.scripted.Compile(settings)
}

func TestOneNamespaceCannotKeepOthersObjectsFromBeingChecked(t *testing.T) {
	const many = 8
	module, options := stalling{entered: make(chan struct{}, many), letGo: make(chan struct{})}, optionsFor(t)
	options.Modules, options.SyncedPolicies = []rules.Module{module}, t.TempDir()
	if err := (policyapi.Snapshot{}).Write(options.SyncedPolicies); err != nil {
		t.Fatal(err)
	}
	_, connection := serve(t, options)
	check := func(document string) error {
		_, err := gavelv1.NewSyncServiceClient(connection).CheckObject(t.Context(), &gavelv1.CheckObjectRequest{Object: object(document)})
		return err
	}
	var checking sync.WaitGroup
	defer checking.Wait()
	defer close(module.letGo)
	for range many {
		checking.Go(func() { _ = check(teamRule("shop", "a", refusesAll)) })
	}
	<-module.entered
	for range many {
		if err := errors.Join(check(rule("platform", "settings: {refuse: never}")), check(teamRule("bank", "a", refusesAll))); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnotherLanguagesObjectsAreInShadowOrEnforced(t *testing.T) {
	policy := func(name, expression string) string {
		return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: ` + name + `}, spec: {validations: [{expression: "` + expression + `"}],
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}}}`
	}
	binding := func(name string) string {
		return "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: " + name + "}, spec: {policyName: " + name + ", validationActions: [Deny]}}"
	}
	objects := []string{
		inCluster(1, 2, policy("edited", "1 +")) + "\t" + inCluster(1, 1, policy("edited", "false")), inCluster(2, 1, binding("edited")),
		inCluster(3, 1, policy("sound", "false")), inCluster(4, 1, binding("sound")),
	}
	s := startSynced(t)
	for mode, want := range map[policyapi.Mode][2]string{policyapi.Shadow: {"allow", "audit"}, policyapi.Enforce: {"deny", "deny"}} {
		s.languages = map[string]policyapi.Mode{"admissionregistration.k8s.io": mode}
		s.expectSync("edited INVALID 1", objects...)
		decision := call(t, s.Server, create(configMap("data: {}")))
		code := decision.GetDecision().GetFindings()[0].GetCode()
		expect(t, decision, want[0], "edited "+code+" "+want[1], "sound "+code+" "+want[1])
	}
	s.languages = nil
	s.expectSync("sound INVALID 0", objects[2])
}
