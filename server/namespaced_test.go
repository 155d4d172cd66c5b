package server_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
	"github.com/gavel-policy/gavel/rules/clusterquota"
	"github.com/gavel-policy/gavel/server"
)

func teamRule(namespace, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: gavel.dev/v1, kind: NamespacedRule, metadata: {name: %s, namespace: %q}, spec: {%s}}\n", name, namespace, spec)
}

func teamException(namespace, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: gavel.dev/v1, kind: NamespacedException, metadata: {name: %s, namespace: %s}, spec: {%s}}\n", name, namespace, spec)
}

const (
	refusesAll = "module: scripted, settings: {refuse: never}"
	signed     = `owner: shop, reason: legacy, expires: "2027-02-01T00:00:00Z"`
)

// prying is a module that declares innocent reads, asks what its settings say, and waits if told to.
type prying struct{}

func (prying) Name() string { return "prying" }

func (prying) Compile(settings rules.Settings) (*rules.Rule, error) {
	s, err := rules.DecodeSettings(settings, struct {
		Kind      string `json:"kind"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
		Access    bool   `json:"access"`
		Hang      bool   `json:"hang"`
	}{})
	query := rules.Query{Kind: schema.GroupVersionKind{Version: "v1", Kind: s.Kind}, Namespace: s.Namespace, Name: s.Name}
	if s.Access {
		query = rules.Query{Access: &authorizationv1.SubjectAccessReviewSpec{User: "admin"}}
	}
	return &rules.Rule{Reads: []rules.Read{{Kind: configMapKind}, rules.NamespaceRead()}, Validate: func(ctx context.Context, request *rules.Request) (rules.Result, error) {
		if s.Hang {
			<-ctx.Done()
		} else {
			_, _ = request.Facts.Lookup(query)
		}
		return rules.Result{}, nil
	}}, err
}

func teamOptions(t testing.TB, documents ...string) server.Options {
	options := optionsFor(t, documents...)
	options.Modules, options.Now = append(options.Modules, prying{}, cel.New(), clusterquota.New()), testTime
	return options
}

func loadTeams(t testing.TB, documents ...string) *server.Server {
	t.Helper()
	loaded, err := server.New(teamOptions(t, documents...))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func createIn(namespace, apiVersion, kind string) *gavelv1.DecideRequest {
	return create(object(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: shop, namespace: %q}}", apiVersion, kind, namespace)))
}

func TestANamespacedRuleSeesOnlyListedWritesInItsNamespace(t *testing.T) {
	everything := `, match: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}]}`
	below := func(resource, subresource, kind string) *gavelv1.DecideRequest {
		request := createIn("shop", "v1", kind)
		request.Admission.Uid = "1"
		request.Admission.Target = &gavelv1.Target{Version: "v1", Resource: resource, Subresource: subresource, Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: kind}}
		return request
	}
	deletion := update(configMap("data: {}"), nil)
	terminating := object(`{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, deletionTimestamp: "2027-01-01T00:00:00Z"}}`)
	for _, match := range []string{"", everything} {
		decider := loadTeams(t, teamRule("shop", "all", refusesAll+match))
		for _, request := range []*gavelv1.DecideRequest{
			createIn("shop", "v1", "Pod"), createIn("shop", "v1", "ConfigMap"), createIn("shop", "apps/v1", "Deployment"), below("pods", "ephemeralcontainers", "Pod"),
		} {
			expect(t, call(t, decider, request), "deny", "shop/all Refused deny")
		}
		for _, request := range []*gavelv1.DecideRequest{
			createIn("bank", "v1", "Pod"), createIn("", "v1", "Namespace"), createIn("shop", "v1", "Namespace"), createIn("", "v1", "Node"),
			createIn("shop", "v1", "Secret"), createIn("shop", "v1", "ResourceQuota"), createIn("shop", "rbac.authorization.k8s.io/v1", "RoleBinding"),
			below("pods", "status", "Pod"), below("pods", "binding", "Binding"), below("pods", "eviction", "Eviction"), below("serviceaccounts", "token", "TokenRequest"),
			deletion, update(terminating, terminating),
		} {
			expect(t, call(t, decider, request), "allow")
		}
	}
}

func TestWhatANamespaceMayNotWriteIsRefused(t *testing.T) {
	matching := func(group, resource, operation string) string {
		return teamRule("shop", "a", fmt.Sprintf("%s, match: {resourceRules: [{apiGroups: [%q], apiVersions: [v1], resources: [%q], operations: [%s]}]}", refusesAll, group, resource, operation))
	}
	looking := func(lookup string) string {
		return teamRule("shop", "a", "module: cel, settings: {appliesTo: podSpec, lookups: [{name: x, "+lookup+"}], validations: [{expression: lookups.x == null}]}")
	}
	templating := func(template string) string {
		return teamRule("shop", "a", "module: cel, settings: {appliesTo: podSpec, podTemplates: [{"+template+"}], validations: [{expression: 'true'}]}")
	}
	var many, large string
	for i := range 5 {
		large += teamRule("shop", fmt.Sprint("rule-", i), "module: scripted, settings: {refuse: "+strings.Repeat("x", 30_000)+"}")
	}
	for i := range 21 {
		many += teamRule("shop", fmt.Sprint("rule-", i), refusesAll)
	}
	own := teamRule("shop", "a", refusesAll)
	for documents, want := range map[string]string{
		matching("", "namespaces", "UPDATE"):                            `cannot match "namespaces"`,
		matching("rbac.authorization.k8s.io", "rolebindings", "CREATE"): `cannot match "rolebindings"`,
		matching("", "resourcequotas", "UPDATE"):                        `cannot match "resourcequotas"`,
		matching("gavel.dev", "*", "CREATE"):                            `cannot match "*"`,
		matching("", "pods", "DELETE"):                                  "cannot match DELETE",
		matching("", "pods/status", "UPDATE"):                           `cannot match "pods/status"`,
		matching("", "pods/eviction", "CREATE"):                         `cannot match "pods/eviction"`,
		matching("", "*/binding", "CREATE"):                             `cannot match "*/binding"`,
		matching("", "serviceaccounts/token", "CREATE"):                 `cannot match "serviceaccounts/token"`,

		looking(`kind: {apiVersion: v1, kind: Secret}, byName: "'a'"`):                         "cannot read v1 Secret",
		looking(`kind: {apiVersion: v1, kind: Node}, byName: "'a'"`):                           "cannot read v1 Node",
		looking(`kind: {apiVersion: v1, kind: Namespace}, byName: "'bank'"`):                   "amespace",
		looking(`kind: {apiVersion: v1, kind: ConfigMap}, byName: "'a'", namespace: "'bank'"`): "own namespace",

		templating("apiVersion: cert-manager.io/v1, kind: Issuer, resource: issuers"):            "cannot have pod templates in issuers.cert-manager.io",
		templating("apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, resource: ingresses"): "cannot have pod templates in networkpolicies.networking.k8s.io",

		teamRule("shop", "a", refusesAll+`, matchConditions: [{name: a, expression: "authorizer.path('/').check('get').allowed()"}]`): "authorizer",
		teamRule("shop", "a", "module: cluster-quota"): "cannot read gavel.dev/v1 ClusterResourceQuota",
		large: "the platform's limit is 131072",
		teamRule("shop", "a", refusesAll+", allowNamespacedExceptions: true"):                          "only for a Rule",
		teamRule("", "a", refusesAll):                                                                  "metadata.namespace: Required",
		teamRule("shop", "a", "module: scripted, settings: {refuse: "+strings.Repeat("x", 40_000)+"}"): "the platform's limit is 32768",
		many:      "already has 20 NamespacedRules",
		own + own: "the name is taken",

		own + teamException("shop", "e", `rules: [a], owner: shop, reason: legacy`):                                  "spec.expires: Required",
		own + teamException("shop", "e", `rules: [a], owner: " ", reason: legacy, expires: "2027-02-01T00:00:00Z"`):  "spec.owner: Required",
		own + teamException("shop", "e", `rules: [a], owner: shop, expires: "2027-02-01T00:00:00Z"`):                 "spec.reason: Required",
		own + teamException("shop", "e", `rules: [a], owner: shop, reason: legacy, expires: "2027-04-01T00:00:01Z"`): "limit of 90 days",
	} {
		if _, err := server.New(teamOptions(t, documents)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.300s: got %v, want %q", documents, err, want)
		}
	}
}

func TestThePlatformChoosesTheListButNotTheDangerousResources(t *testing.T) {
	options := teamOptions(t, teamRule("shop", "all", refusesAll))
	options.NamespaceLimits.Resources = []string{"secrets"}
	decider, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, call(t, decider, createIn("shop", "v1", "Secret")), "deny", "shop/all Refused deny")
	expect(t, call(t, decider, createIn("shop", "v1", "Pod")), "allow")
	for _, resource := range []string{"namespaces", "nodes", "resourcequotas", "roles.rbac.authorization.k8s.io", "namespacedrules.gavel.dev", "pods/status", "bindings", "*", "deployments"} {
		options.NamespaceLimits.Resources = []string{resource}
		if _, err := server.New(options); err == nil || !strings.Contains(err.Error(), "cannot be given") {
			t.Errorf("%s: got %v", resource, err)
		}
	}
}

func TestNoModuleGetsAFactFromOutsideTheNamespace(t *testing.T) {
	for _, settings := range []string{
		"kind: ConfigMap, namespace: bank", "kind: Namespace, name: bank", "kind: Namespace", "kind: Secret, name: a", "access: true",
	} {
		response := call(t, loadTeams(t, teamRule("shop", "pry", "module: prying, settings: {"+settings+"}")), createIn("shop", "v1", "Pod"))
		expect(t, response, "deny", "shop/pry Error deny")
	}
	decider := loadTeams(t, teamRule("shop", "pry", "module: prying, settings: {kind: ConfigMap}"))
	query := call(t, decider, createIn("shop", "v1", "Pod")).GetNeeds().GetQueries()[0]
	if objects := query.GetObjects(); objects.GetNamespace() != "shop" || !objects.GetFresh() {
		t.Errorf("a query for every namespace became %v", query)
	}
	request := createIn("shop", "v1", "Pod")
	request.Facts = []*gavelv1.Fact{found(query)}
	expect(t, call(t, decider, request), "allow")
	request.Facts[0].GetFound().ClusterScoped = true
	expect(t, call(t, decider, request), "deny", "shop/pry Error deny")
}

func TestANamespacedRuleHasNoEffectsAndAsksNothingOfOtherNamespaces(t *testing.T) {
	decider := loadTeams(t, teamRule("shop", "greedy", "module: scripted, settings: {charge: true}, match: {namespaceSelector: {matchLabels: {a: b}}}"))
	request := createIn("shop", "v1", "Pod")
	request.Facts = []*gavelv1.Fact{found(call(t, decider, request).GetNeeds().GetQueries()[0], object("{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {a: b}}}"))}
	if decision := expect(t, call(t, decider, request), "allow"); len(decision.GetCharges())+len(decision.GetClaims()) > 0 {
		t.Errorf("got effects: %v", decision)
	}
	description, _ := decider.Describe(t.Context(), &gavelv1.DescribeRequest{})
	if interests := description.GetInterests(); len(interests) != 1 || interests[0].GetSideEffects() || interests[0].GetNamespace() != "shop" || len(description.GetPrefetches()) > 0 {
		t.Errorf("got %v", description)
	}
	elsewhere := createIn("bank", "v1", "Pod")
	elsewhere.Explain = true
	if steps := expect(t, call(t, decider, elsewhere), "allow").GetSteps(); len(steps) > 0 {
		t.Errorf("another namespace is told of %v", steps)
	}
}

func TestANamespacesCustomWorkloadIsNoOtherNamespaces(t *testing.T) {
	options := teamOptions(t, teamRule("shop", "a", `module: cel, settings: {appliesTo: podSpec, validations: [{expression: "false"}],
		podTemplates: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout, resource: rollouts, path: spec.elsewhere}]}`))
	options.NamespaceLimits.Resources = []string{"pods", "rollouts.argoproj.io"}
	decider, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	if description, _ := decider.Describe(t.Context(), &gavelv1.DescribeRequest{}); len(description.GetWorkloads()) > 0 {
		t.Errorf("every namespace's pods would be made by %v", description.GetWorkloads())
	}
}

func TestAWildcardNeedsSchemasOnlyIfTheListHasACustomResource(t *testing.T) {
	options := teamOptions(t, teamRule("shop", "a", `module: cel, match: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]},
		settings: {mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'a': 'b'}}}"}}]}`))
	for want, resources := range [][]string{nil, {"pods", "rollouts.argoproj.io"}} {
		options.NamespaceLimits.Resources = resources
		decider, err := server.New(options)
		if err != nil {
			t.Fatal(err)
		}
		if description, _ := decider.Describe(t.Context(), &gavelv1.DescribeRequest{}); len(description.GetReads()) != want {
			t.Errorf("with %v it reads %v", resources, description.GetReads())
		}
		if patch := expect(t, call(t, decider, createIn("shop", "v1", "Pod")), "allow").GetJsonPatch(); !strings.Contains(patch, "labels") {
			t.Errorf("with %v it gave %q", resources, patch)
		}
	}
}

func TestANamespacesMutationsRunFirstAndOnce(t *testing.T) {
	decider := loadTeams(t,
		rule("platform", "order: -2147483648, settings: {annotate: {owner: platform}}"),
		teamRule("shop", "last", "module: scripted, order: 2147483647, settings: {annotate: {owner: team}, copy: {a: secret}, reinvoke: true}"),
		rule("no-secret", "settings: {forbid: [secret]}"))
	if patch := expect(t, call(t, decider, create(configMap("data: {}"))), "allow").GetJsonPatch(); !strings.Contains(patch, "platform") || strings.Contains(patch, "team") {
		t.Errorf("got %s", patch)
	}
	expect(t, call(t, decider, create(configMap("data: {a: b}"))), "deny", "no-secret secret deny")
}

func TestANamespacesMutationCannotBorrowTheWritersRights(t *testing.T) {
	const isAdmin = `matchConditions: [{name: admin, expression: "request.userInfo.username %s 'admin'"}]`
	forUsers := func(condition string) string {
		return rule("no-secret", `settings: {forbid: [secret]}, matchConditions: [{name: users, expression: "`+condition+`"}]`)
	}
	smuggle := teamRule("shop", "smuggle", "module: scripted, settings: {copy: {a: secret}}")
	for _, platform := range []string{
		rule("no-secret", "settings: {forbid: [secret]}") + exception("admins", "rules: [no-secret], "+fmt.Sprintf(isAdmin, "==")),
		rule("no-secret", "settings: {forbid: [secret]}, "+fmt.Sprintf(isAdmin, "!=")),
		forUsers("request.userInfo.username != 'admin' && !request.userInfo.username.startsWith('system:')"),
		forUsers("'system:authenticated' in request.userInfo.?groups.orValue([])"),
		forUsers("request.userInfo.username.startsWith('system:serviceaccount:shop:')"),
	} {
		byAdmin := func(data string) *gavelv1.Decision {
			request := create(configMap("data: {" + data + "}"))
			request.Admission.User, request.Phase = &gavelv1.User{Name: "admin"}, gavelv1.Phase_PHASE_MUTATE
			return call(t, loadTeams(t, platform, smuggle), request).GetDecision()
		}
		if decision := byAdmin("a: b"); decision.GetAllowed() || !strings.Contains(decision.GetFindings()[0].GetMessage(), "cannot use the writer's rights") {
			t.Errorf("got %v", decision)
		}
		if decision := byAdmin("a: b, secret: own"); !decision.GetAllowed() {
			t.Errorf("what the administrator wrote was refused: %v", decision)
		}
	}
}

func TestANamespaceCannotUseUpThePlatformsTime(t *testing.T) {
	const hangs = "module: prying, failurePolicy: Ignore, settings: {hang: true}"
	decider := loadTeams(t, rule("platform", "failurePolicy: Ignore, settings: {refuse: never}"), teamRule("shop", "a", hangs), teamRule("shop", "b", hangs))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	response, err := decider.Decide(ctx, createIn("shop", "v1", "Pod"))
	if err != nil {
		t.Fatal(err)
	}
	decision := expect(t, response, "deny", "shop/a Error failure_ignored", "shop/b Error failure_ignored", "platform Refused deny")
	if message := decision.GetFindings()[1].GetMessage(); !strings.Contains(message, "their limit of 1s") {
		t.Errorf("got %q", message)
	}
}

func TestANamespacedExceptionExcusesOnlyWhereAndWhatItMay(t *testing.T) {
	documents := []string{
		rule("open", "allowNamespacedExceptions: true, settings: {refuse: never}"), rule("strict", "settings: {refuse: never}"),
		teamRule("shop", "own", refusesAll), teamRule("bank", "own", refusesAll), teamRule("bank", "vault", refusesAll),
		teamException("shop", "all", "rules: [open, strict, own, bank/own, vault, vaul], "+signed),
	}
	decider := loadTeams(t, documents...)
	decision := expect(t, call(t, decider, createIn("shop", "v1", "Pod")), "deny", "shop/own Refused exception", "open Refused exception", "strict Refused deny")
	if name := decision.GetFindings()[1].GetException(); name != "shop/all" {
		t.Errorf("excused by %q", name)
	}
	expect(t, call(t, decider, createIn("bank", "v1", "Pod")), "deny", "bank/own Refused deny", "bank/vault Refused deny", "open Refused deny", "strict Refused deny")
	expect(t, call(t, decider, createIn("shop", "v1", "Namespace")), "deny", "open Refused deny", "strict Refused deny")
	expect(t, call(t, decider, createIn("", "v1", "Node")), "deny", "open Refused deny", "strict Refused deny")

	warnings := fmt.Sprint(server.Lint(teamOptions(t, documents...), testTime))
	if strings.Count(warnings, "that it can excuse") != 4 || strings.Contains(warnings, `mean "vault"`) {
		t.Errorf("got %s", warnings)
	}
}
