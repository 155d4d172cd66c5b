package kyverno_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/kyverno"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

const teamKind = "NamespacedValidatingPolicy"

// syncedCase has a cluster's objects, the oldest first. A tab parts one from its last good version.
type syncedCase struct {
	objects []string
	files   string
	mode    policyapi.Mode
	// shop and bank are the findings on a pod in each. Says is part of what the log has of the objects.
	shop, bank, says string
}

func (c syncedCase) load(t *testing.T, logger *zap.Logger) *server.Server {
	snapshot := policyapi.Snapshot{Languages: map[string]policyapi.Mode{"kyverno": policyapi.Enforce}}
	if c.mode != "" {
		snapshot.Languages["kyverno"] = c.mode
	}
	for i, object := range c.objects {
		var texts [2]string
		for j, version := range strings.Split(object, "\t") {
			stored := &policyapi.Object{}
			if err := yaml.Unmarshal([]byte(strings.Replace(version, "metadata: {",
				fmt.Sprintf(`metadata: {uid: u%d, generation: %d, creationTimestamp: "2026-01-01T00:00:%02[1]dZ", `, i, 2-j), 1)), stored); err != nil {
				t.Fatal(err)
			}
			texts[j] = stored.Text()
		}
		snapshot.Objects = append(snapshot.Objects, policyapi.Versions{Current: texts[0], LastGood: texts[1]})
	}
	options := servertest.Options(t, c.files, kyverno.New(), cel.New())
	options.SyncedPolicies, options.Now, options.Logger = t.TempDir(), testTime, logger
	options.NamespaceLimits = server.NamespaceLimits{MaxObjects: 2, ExceptionNamespaces: []string{"platform"}}
	if err := snapshot.Write(options.SyncedPolicies); err != nil {
		t.Fatal(err)
	}
	engine, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func describe(t *testing.T, engine *server.Server) *gavelv1.DescribeResponse {
	description, err := engine.Describe(t.Context(), &gavelv1.DescribeRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return description
}

func TestAClustersObjects(t *testing.T) {
	team := func(spec string) string { return document(teamKind, "shop/p", spec) }
	matching := func(rule string) string {
		return team("matchConstraints: {resourceRules: [{" + rule + "}]}, " + refusing)
	}
	const (
		tooCostly = "Policy p error: error: the cost limit of 100000 is exceeded"
		ownRule   = `{apiVersion: gavel.dev/v1, kind: NamespacedRule, metadata: {name: p, namespace: shop}, spec: {module: cel, settings: {appliesTo: podSpec, validations: [{expression: "false", message: own}]}}}`
		ownExcuse = `{apiVersion: gavel.dev/v1, kind: NamespacedException, metadata: {name: e, namespace: shop}, spec: {rules: [p], owner: a, reason: a, expires: "2027-03-02T00:00:00Z"}}`
	)
	platform := validating(refusing)
	for name, c := range map[string]syncedCase{
		"a team's policy stays in its namespace": {objects: []string{team(refusing)}, shop: refused},
		"in shadow":                              {objects: []string{team(refusing)}, mode: policyapi.Shadow, shop: "[audit] " + refused},
		"its name hides no other":                {objects: []string{team(saying("'own'")), platform}, shop: "Policy p failed: own\n" + refused, bank: refused},
		"a file keeps its name":                  {objects: []string{team(saying("'own'"))}, files: team(refusing), shop: refused, says: "the name is taken"},
		"so does a NamespacedRule":               {objects: []string{ownRule, team(refusing)}, shop: "own", says: "the name is taken"},
		"a broken one stands alone":              {objects: []string{team(requiring("1 +")), document(teamKind, "bank/p", refusing)}, bank: refused, says: "Syntax error"},
		"and goes on as it was":                  {objects: []string{team(requiring("1 +")) + "\t" + team(refusing)}, shop: refused, says: "Syntax error"},
		"so does a broken exception":             {objects: []string{platform, excepting("platform/e", "ValidatingPolicy", when("1 +"))}, shop: refused, bank: refused, says: "Syntax error"},
		"too many":                               {objects: []string{ownRule, document(teamKind, "shop/q", requiring("true")), document(teamKind, "shop/r", refusing)}, shop: "own", says: "already has 2 policies"},
		"too large":                              {objects: []string{strings.Replace(team(refusing), "name: p", "name: p, annotations: {a: "+strings.Repeat("a", 33<<10)+"}", 1)}, says: "the platform's limit is 32768"},
		"a DELETE":                               {objects: []string{matching(strings.Replace(podRule, "UPDATE", "DELETE", 1))}, says: "a " + teamKind + " cannot match DELETE"},
		"a resource off the list":                {objects: []string{matching(strings.Replace(podRule, "pods", "resourcequotas", 1))}, says: "cannot match"},
		"a read in its namespace":                {objects: []string{team(saying("resource.List('v1', 'configmaps').items.size()"))}, shop: "Policy p failed: 2"},
		"a read off the list":                    {objects: []string{team(saying("resource.Get('v1', 'secrets', 'a')"))}, says: "cannot read v1 Secret"},
		"an access review":                       {objects: []string{team(saying("resource.Post('authorization.k8s.io/v1', 'subjectaccessreviews', {})"))}, says: "has no authorizer"},
		"too many reads": {
			objects: []string{team(requiring("lists.range(9).all(i, resource.Get('v1', 'configmaps', string(i)) == null)"))},
			shop:    "Policy p error: error: resource.Get: a namespace's policy may make 8 different lookups for a request",
		},
		"its functions work": {
			objects: []string{team(saying(`md5('a').substring(0, 2) + object.kind.orValue('') + request.object.?absent.orValue('-') + yaml.parse('a: b').a + regex.replace('a', 'a', 'c') + string(time.now())`))},
			shop:    "Policy p failed: 0cPod-bc2027-01-01T00:00:00Z",
		},
		"inflating is metered":   {objects: []string{team(requiring("lists.range(20).all(i, " + inflating(t, 2<<20) + " == '')"))}, shop: tooCostly},
		"so is compressing":      {objects: []string{team(requiring("lists.range(100).all(i, size(gzip.compress('')) > 0)"))}, shop: tooCostly},
		"and replacing":          {objects: []string{team(requiring("cel.bind(s, '" + strings.Repeat("a", 2000) + "', regex.replace(s, '', s)) != ''"))}, shop: tooCostly},
		"a mutation comes first": {objects: []string{mutating(patching(labelling("a", "1"))), document("NamespacedMutatingPolicy", "shop/z", patching(labelling("a", "2")))}, shop: "[{op:add,path:/metadata/labels/a,value:1}]", bank: "[{op:add,path:/metadata/labels/a,value:1}]"},

		"a team's exception excuses nothing":     {objects: []string{platform, excepting("shop/e", "ValidatingPolicy", "")}, shop: refused, bank: refused, says: "--policy-exception-namespaces"},
		"not even a file's policy":               {objects: []string{excepting("shop/e", "ValidatingPolicy", "")}, files: platform, shop: refused, bank: refused, says: "excuses nothing"},
		"the platform's does":                    {objects: []string{platform, excepting("platform/e", "ValidatingPolicy", when("request.namespace == 'shop'"))}, bank: refused},
		"also a team's policy":                   {objects: []string{team(refusing), excepting("platform/e", teamKind, "")}},
		"unless it reads outside":                {objects: []string{team(refusing), excepting("platform/e", teamKind, when("resource.Get('v1', 'configmaps', 'bank', 'a') != null"))}, shop: refused},
		"a NamespacedException excuses only own": {objects: []string{platform, team(saying("'own'")), ownExcuse}, shop: "[] Policy p failed: own\n" + refused, bank: refused},
	} {
		t.Run(name, func(t *testing.T) {
			warnings, log := observer.New(zap.WarnLevel)
			engine := c.load(t, zap.New(warnings))
			for namespace, want := range map[string]string{"shop": c.shop, "bank": c.bank} {
				decided := servertest.Decide(t, engine, servertest.Request{Object: strings.Replace(webPod, "shop", namespace, 1), State: clusterState, Now: testTime})
				if diff := cmp.Diff(want, strings.Join(worded(decided.Decision), "\n")); diff != "" {
					t.Errorf("in %s (-want +got):\n%s", namespace, diff)
				}
			}
			if said := fmt.Sprint(log.All()); !strings.Contains(said, c.says) || c.says == "" && said != "[]" {
				t.Errorf("it says %q, want %q", said, c.says)
			}
		})
	}
}

func TestATeamsObjectsLeaveTheClusterRevisionAlone(t *testing.T) {
	platform := validating(refusing)
	alone := describe(t, syncedCase{objects: []string{platform}}.load(t, zap.NewNop()))
	with := describe(t, syncedCase{objects: []string{
		platform, document(teamKind, "shop/p", saying("resource.List('v1', 'configmaps')")), excepting("shop/e", "ValidatingPolicy", ""),
	}}.load(t, zap.NewNop()))
	if with.GetClusterRevision() != alone.GetRevision() || with.GetRevision() == alone.GetRevision() {
		t.Errorf("the revision was %s, and is %s with the cluster revision %s", alone.GetRevision(), with.GetRevision(), with.GetClusterRevision())
	}
	if reads := with.GetReads(); len(reads) != 1 || !reads[0].GetFresh() || !reads[0].GetNamespaced() {
		t.Errorf("the reads are %v, want one that is never cached", reads)
	}
}
