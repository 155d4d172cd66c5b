package replay_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	mutate   = gavelv1.Phase_PHASE_MUTATE
	validate = gavelv1.Phase_PHASE_VALIDATE
)

func dial(t testing.TB, server *harness.Process, source facts.Source) *gavel.Client {
	t.Helper()
	connection, err := gavel.Dial(server.Address("grpc"), gavel.DialOptions{})
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return gavel.NewClient(connection, source)
}

// pod is a request as the adapter sends it.
func pod(phase gavelv1.Phase, name, labels string) *gavelv1.DecideRequest {
	return &gavelv1.DecideRequest{Phase: phase, Admission: &gavelv1.Admission{
		Operation: gavelv1.Operation_OPERATION_CREATE, Namespace: "shop", Name: name,
		Target: &gavelv1.Target{Version: "v1", Resource: "pods", Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "Pod"}},
		Object: gavelv1.JSONObject(fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q,"labels":{%s}},
			"spec":{"containers":[{"name":"app","image":"%[1]s:latest"}]}}`, name, labels)),
	}}
}

// logOf returns the path of the log that a server writes of the requests.
func logOf(t *testing.T, policies string, flags []string, requests ...*gavelv1.DecideRequest) string {
	t.Helper()
	log := filepath.Join(t.TempDir(), "decisions.jsonl")
	server := harness.Serve(t, slices.Concat([]string{"-p", harness.Policies(t, policies), "--decision-log", log}, flags)...)
	client := dial(t, server, facts.NewFiles())
	for _, request := range requests {
		_, err := client.Decide(t.Context(), request)
		must(t, err)
	}
	server.Stop()
	return log
}

var (
	anyPod     = rule("any", "pods", "CREATE", validation("true"))
	setsOwner  = rule("set-owner", "pods", "CREATE", labelling("owner"))
	needsOwner = rule("needs-owner", "pods", "CREATE", validation("'owner' in object.metadata.labels"))
)

func TestProposedMutations(t *testing.T) {
	t.Parallel()
	t.Run("a new one is run before validation", func(t *testing.T) {
		log := logOf(t, anyPod, nil, pod(validate, "web", ""))
		replay(t, 0, setsOwner+needsOwner, log).expect(t, "shop", "patched set-owner Pod web")
	})
	t.Run("a new validation follows a lone mutation", func(t *testing.T) {
		log := logOf(t, setsOwner, nil, pod(mutate, "web", ""))
		replay(t, 1, setsOwner+needsOwner+noLatest, log).expect(t, "shop", "denied no-latest Pod web")
	})
	// Two replicas, of which the first is called again on its own output.
	mutations := logOf(t, setsOwner+needsOwner, nil, pod(mutate, "web", ""), pod(mutate, "web", `"owner":"yes"`))
	late := pod(validate, "web", `"owner":"yes"`)
	late.Now = timestamppb.New(timeOfLastRecord(t, mutations).Add(time.Second))
	validations := logOf(t, setsOwner+needsOwner, nil, late)
	t.Run("a removed one is taken out of what was validated", func(t *testing.T) {
		replay(t, 1, needsOwner, validations, mutations).expect(t, "shop", "patched set-owner Pod web", "denied needs-owner Pod web")
	})
	t.Run("without its record that is unknown", func(t *testing.T) {
		replay(t, 0, needsOwner, validations).expect(t, "shop", "unknown set-owner Pod web")
	})
	t.Run("an unchanged one needs no record, unless the time changes", func(t *testing.T) {
		replay(t, 1, setsOwner+noLatest, validations).expect(t, "shop", "denied no-latest Pod web")
		replay(t, 0, setsOwner+noLatest, "--now", "2999-01-01", validations).expect(t, "shop", "unknown set-owner Pod web")
	})
}

func timeOfLastRecord(t *testing.T, log string) time.Time {
	t.Helper()
	text := read(t, log)
	value, _, _ := strings.Cut(text[strings.LastIndex(text, `"time":"`)+len(`"time":"`):], `"`)
	last, err := time.Parse(time.RFC3339, value)
	must(t, err)
	return last
}

func TestAnExceptionThatLacksAFactIsUnknown(t *testing.T) {
	t.Parallel()
	log := logOf(t, anyPod, nil, pod(validate, "web", ""))
	proposed := noLatest + "---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: labs}, spec: {rules: [no-latest], match: {namespaceSelector: {matchLabels: {lab: 'yes'}}}}}"
	replay(t, 0, proposed, log).expect(t, "shop", "unknown no-latest Pod web")
	replay(t, 0, proposed, "--state", harness.Policies(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {lab: 'yes'}}"), log).expect(t, "shop")
}

func TestRecordsAreReplayedAtTheirOwnTime(t *testing.T) {
	t.Parallel()
	policies := noLatest + "---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: past}, spec: {rules: [no-latest], expires: '2020-06-01T00:00:00Z'}}"
	before := pod(validate, "before", "")
	before.Now = timestamppb.New(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))
	log := logOf(t, policies, nil, before, pod(validate, "after", ""))
	replay(t, 0, policies, log).expect(t, "shop")
	replay(t, 1, policies, "--now", "2020-06-01", log).expect(t, "shop", "denied no-latest Pod before")
}

func TestWhatIsRecorded(t *testing.T) {
	t.Parallel()
	selecting := edited(t, needsOwner, "match: {", "match: {namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}, ")
	requests := []*gavelv1.DecideRequest{pod(validate, "web", ""), pod(validate, "db", `"owner":"ada"`), pod(gavelv1.Phase_PHASE_MEASURE, "db", "")}
	if log := read(t, logOf(t, selecting, []string{"--decision-log-redact", "Pod:metadata.labels.owner"}, requests...)); strings.Count(log, "\n") != 2 || strings.Contains(log, `"ada"`) {
		t.Errorf("want the two deciding rounds, redacted; got\n%s", log)
	}
	denials := logOf(t, selecting, []string{"--decision-log-denials-only"}, requests...)
	run(t, 0, []string{"replay", "-p", harness.Policies(t, selecting), denials}, "holds only denials", "1 record: 1 unchanged")

	dev := harness.Dev(t, "-p", harness.Policies(t, noLatest), "--decision-log", "-")
	bare := &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: pod(validate, "web", "").GetAdmission().GetObject()}}
	result, err := dial(t, dev, nil).Decide(t.Context(), bare)
	must(t, err)
	dev.Stop()
	tests := t.TempDir()
	run(t, 0, []string{"explain", result.Decision.GetId(), "-p", harness.Policies(t, noLatest), "--to-test", tests, harness.Policies(t, dev.Log())}, "expects deny")
	run(t, 0, []string{"test", tests})
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	old := pod(validate, "old", "")
	old.Now = timestamppb.New(time.Now().AddDate(0, 0, -8))
	log, policies := read(t, logOf(t, anyPod, nil, old, pod(validate, "web", ""))), harness.Policies(t, noLatest)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write([]byte(log))
	must(t, errors.Join(err, zipper.Close()))

	for name, c := range map[string]struct {
		text       string
		unreadable int
	}{
		"gzipped":                {zipped.String(), 0},
		"gzipped and cut off":    {zipped.String()[:zipped.Len()-4], 1},
		"saved on Windows":       {"\uFEFF" + strings.ReplaceAll(log, "\n", "\r\n"), 0},
		"no final line break":    {strings.TrimSpace(log), 0},
		"foreign and torn lines": {"{\"level\":\"info\"}\n\x00\xff\n\n" + log + log[:100], 3},
		"a line past the limit":  {strings.Repeat("x", 65<<20) + "\n" + log, 1},
	} {
		t.Run(name, func(t *testing.T) {
			replayed := replay(t, 1, noLatest, "--since", "7d", harness.Policies(t, c.text)).expect(t, "shop", "denied no-latest Pod web")
			if replayed.Skipped.UnreadableLines != c.unreadable || replayed.Skipped.OlderRecords != 1 {
				t.Errorf("skipped %+v", replayed.Skipped)
			}
		})
	}
	for want, args := range map[string][]string{
		"no records":           {"replay", "-p", policies, policies},
		"no such file":         {"replay", "-p", policies, policies + ".gone"},
		"newer Gavel":          {"replay", "-p", policies, harness.Policies(t, strings.Replace(log, `"version":1`, `"version":2`, 1))},
		"neither an age":       {"replay", "-p", policies, "--since", "week", policies},
		`"deny" is not one of`: {"replay", "-p", policies, "--fail-on", "deny", policies},
		"needs --decision-log": {"serve", "-p", policies, "--decision-log-denials-only"},
		"must be above 0":      {"serve", "-p", policies, "--decision-log", "-", "--decision-log-sample", "10"},
		"unclosed bracket":     {"serve", "-p", policies, "--decision-log", "-", "--decision-log-redact", "data[a"},
		"decision log: open ":  {"serve", "-p", policies, "--decision-log", filepath.Join(policies, "log")},
	} {
		run(t, 2, args, want)
	}
}
