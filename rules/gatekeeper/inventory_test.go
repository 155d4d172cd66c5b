package gatekeeper_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/gatekeeper"
	"github.com/gavel-policy/gavel/server/servertest"
)

const (
	syncedState = `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}, data: {next: b, a.b: dotted}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: shop}, data: {next: none}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: bank}}
---
{apiVersion: v1, kind: Service, metadata: {name: s, namespace: lab}, spec: {ports: [{port: 80}, {port: 81}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unsynced, namespace: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: bank}}
---
{apiVersion: example.com/v1, kind: Region, metadata: {name: east}}`
	syncedKinds = `{version: v1, kind: ConfigMap}, {version: v1, kind: Service}, {version: v1, kind: Namespace},
  {group: example.com, version: v1, kind: Region}, {group: example.com, version: v1, kind: Unserved}, {group: storage.k8s.io, version: v1, kind: StorageClass}`
	everyName = `{name | data.inventory.namespace[_][_][_][name]}`
)

func TestInventory(t *testing.T) {
	cases := decisionCases{}
	add := func(name, rules, more, want string) {
		c := cases[name]
		c.policies, c.request.State, c.want = inRego(rules)+checkPods+more, syncedState, []string{want}
		cases[name] = c
	}
	for term, want := range map[string]string{
		everyName: `{"a", "b", "c", "s"}`,
		`{name | data.inventory.cluster[_][_][name]}`:                                                             `{"bank", "east"}`,
		`{name | data.inventory.namespace[input.review.namespace][_][_][name]}`:                                   `{"a", "b"}`,
		`{name | data.inventory.namespace[name].v1.ConfigMap}`:                                                    `{"bank", "shop"}`,
		`{name | data.inventory.namespace[name]}`:                                                                 `{"bank", "lab", "shop"}`,
		`{side | data.inventory[side]}`:                                                                           `{"cluster", "namespace"}`,
		`data.inventory.namespace.shop.v1.ConfigMap.a.data["a.b"]`:                                                "dotted",
		`data.inventory.namespace.lab.v1.Service.s.spec.ports[1].port`:                                            "81",
		`data.inventory.namespace.shop.v1.ConfigMap[data.inventory.namespace.shop.v1.ConfigMap.a.data.next].data`: `{"next": "none"}`,
		`[1 | data.inventory.cluster["storage.k8s.io/v1"].StorageClass]`:                                          "[]",
		`[1 | data.inventory.cluster["example.com/v1"].Unserved]`:                                                 "[]",
		`[1 | data.inventory.namespace.shop["example.com/v1"].Region.east]`:                                       "[]",
		`[1 | data.inventory.namespace[""].v1.ConfigMap.a]`:                                                       "[]",
		`[1 | data.inventory.namespace.shop.v1.ConfigMap[""]]`:                                                    "[]",
		`[1 | data.inventory.namespace.shop.v1[{"Secret", "Service"}[_]]]`:                                        "[]",
		`[name | inventory := data.inventory; inventory.namespace.bank.v1.ConfigMap[_].metadata.name = name]`:     `["c"]`,
	} {
		add(term, saying(term), syncing(syncedKinds), want)
	}
	add("the Config and SyncSets add up", saying(everyName),
		syncing("{version: v1, kind: Secret}")+configWith("sync: {syncOnly: [{version: v1, kind: Service}]}"), `{"s", "unsynced"}`)
	add("the Config keeps namespaces out", saying("["+everyName+", {name | data.inventory.cluster[_][_][name]}]"),
		syncing(syncedKinds)+configWith("match: [{excludedNamespaces: [bank, lab], processes: [sync]}]"), `[{"a", "b"}, {"east"}]`)
	add("each read may wait for the one before", `violation[{"msg": "none"}] {
  data.inventory.namespace.shop.v1.ConfigMap.a; data.inventory.namespace.shop.v1.ConfigMap.b; data.inventory.namespace.bank.v1.ConfigMap.c
  data.inventory.namespace.lab.v1.Service.s; not data.inventory.namespace.lab.v1.Service.t }`, "", "none")
	add("with neither, a reference names its kind", saying("{name | data.inventory.namespace[_].v1.Service[name]}"), "", `{"s"}`)
	cases.run(t)
}

func annotated(template, needs string) string {
	return strings.Replace(template, "{name: check}", fmt.Sprintf("{name: check, annotations: {metadata.gatekeeper.sh/requires-sync-data: %q}}", `"`+needs+"\"\n"), 1)
}

var uniqueHosts = annotated(inRego(`hosts(ingress) = {host | host := ingress.spec.rules[_].host}
violation[{"msg": name}] { other := data.inventory.namespace[_][_].Ingress[name]; hosts(other) & hosts(input.review.object) != set() }`),
	`[[{"groups": ["extensions", "networking.k8s.io"], "versions": ["v1beta1", "v1"], "kinds": ["Ingress"]}]]`) + checkWith("a", "")

func ingressOf(index int, host string) string {
	return fmt.Sprintf(`{"apiVersion":"networking.k8s.io/v1","kind":"Ingress","metadata":{"name":"i%d","namespace":"n%d"},"spec":{"rules":[{"host":%q}]}}`, index, index%100, host)
}

func TestATemplateDeclaresOnlyWhatItCanRead(t *testing.T) {
	for policies, want := range map[string][]string{
		uniqueHosts: {"networking.k8s.io/v1 Ingress [spec.rules[*].host]"},
		refusesAll + checkPods + syncing(syncedKinds):                                                          nil,
		inRego("old(review) { review.oldObject }\n"+saying("old(input.review)")) + checkPods:                   nil,
		inRego(saying("input.review")) + checkPods:                                                             {"v1 Namespace []"},
		inRego(saying("[1 | data.inventory.cluster[_].StorageClass.fast]")) + checkPods + syncing(syncedKinds): {"storage.k8s.io/v1 StorageClass [metadata.name]"},
		inRego(saying("data.inventory.namespace.shop.v1.Service.s")) + checkPods + syncing(syncedKinds):        {"v1 Service []"},
	} {
		description, err := servertest.New(t, policies, gatekeeper.New()).Describe(t.Context(), &gavelv1.DescribeRequest{})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, read := range description.GetReads() {
			got = append(got, fmt.Sprint(read.GetKind().GetApiVersion(), " ", read.GetKind().GetKind(), " ", read.GetFields()))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s\nreads %q, want %q", policies, got, want)
		}
	}
}

func TestAMissingFactIsNoEmptyInventory(t *testing.T) {
	engine := servertest.New(t, uniqueHosts, gatekeeper.New())
	request := podRequest("1")
	request.Admission.Object, request.LastRound = gavelv1.JSONObject(ingressOf(0, "a")), false
	asked, err := engine.Decide(t.Context(), request)
	if err != nil || len(asked.GetNeeds().GetQueries()) != 1 {
		t.Fatalf("got %v and %v, want one query", asked, err)
	}
	for reason, want := range map[gavelv1.Unavailable_Reason]gavelv1.Verdict{
		gavelv1.Unavailable_REASON_NOT_SUPPLIED:    gavelv1.Verdict_VERDICT_UNKNOWN,
		gavelv1.Unavailable_REASON_FORBIDDEN:       gavelv1.Verdict_VERDICT_DENY,
		gavelv1.Unavailable_REASON_NOT_SYNCED:      gavelv1.Verdict_VERDICT_DENY,
		gavelv1.Unavailable_REASON_TOO_LARGE:       gavelv1.Verdict_VERDICT_DENY,
		gavelv1.Unavailable_REASON_KIND_NOT_SERVED: gavelv1.Verdict_VERDICT_ALLOW,
	} {
		request.Facts = []*gavelv1.Fact{facts.Unavailable(asked.GetNeeds().GetQueries()[0], reason, "")}
		decision := decideOnce(t, engine, request)
		if named := strings.Contains(fmt.Sprint(worded(decision)), "could not read networking.k8s.io/v1 Ingress"); decision.GetVerdict() != want || named == decision.GetAllowed() {
			t.Errorf("%v: got %v, want %v", reason, decision, want)
		}
	}
}

func TestAScanPassesTheUsualLimitOfAFact(t *testing.T) {
	state := facts.NewFiles()
	for i := range 1500 {
		if err := state.Add([]byte(ingressOf(i, fmt.Sprint("h", i)))); err != nil {
			t.Fatal(err)
		}
	}
	request := podRequest("1")
	request.Admission.Object, request.LastRound = gavelv1.JSONObject(ingressOf(-1, "h1499")), false
	result, err := gavel.NewClient(servertest.New(t, uniqueHosts, gatekeeper.New()), state).Decide(t.Context(), request)
	if got := worded(result.Decision); err != nil || !slices.Equal(got, []string{"i1499"}) || result.Rounds != 2 {
		t.Errorf("got %q and %v in %d rounds, want i1499 in 2", got, err, result.Rounds)
	}
}
