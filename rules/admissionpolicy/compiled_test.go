package admissionpolicy

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/google/cel-go/common/types"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/celgen"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the differential tests")
	soak      = flag.Duration("soak", 0, "keep each differential test going for this long")
)

// comparedPolicy runs a policy through both evaluators.
type comparedPolicy struct{ *validatingPolicy }

func loadCompared(documents, objects []*rules.Object) (policies []*comparedPolicy, problems []Problem) {
	set := load(documents, rules.Environment{Objects: objects})
	if len(set.problems) > 0 {
		return nil, set.problems
	}
	set.bind()
	for _, p := range set.policies {
		if p.validating != nil {
			policies = append(policies, &comparedPolicy{p.validating})
		}
	}
	return policies, nil
}

// someParams returns params from the policy files, or nil.
func (p *comparedPolicy) someParams() *rules.Object {
	if len(p.fileParams) == 0 {
		return nil
	}
	return p.fileParams[0]
}

// difference describes how the compiled evaluator departs from the reference, in result or by a
// cost bound that is too low. It is empty if they agree, or if the compiled one is not sure.
func (p *comparedPolicy) difference(t *testing.T, input celenv.Input) (difference string, sure bool) {
	input.Variables = p.variables
	program := p.programFor(input.Params)
	var got outcomes
	if !program.evaluate(t.Context(), &input, &got) {
		return "", false
	}
	if got, want := p.describe(got), p.describe(p.reference(t.Context(), input)); !reflect.DeepEqual(got, want) {
		return fmt.Sprintf("got %+v\nwant %+v", got, want), true
	}
	run := program.start(t.Context(), &input, got.falseCondition != "")
	defer run.Finish()
	var lists [][]*celenv.Expression
	if got.falseCondition == "" {
		program.validate(run, &outcomes{})
		program.annotate(run, &outcomes{})
		lists = [][]*celenv.Expression{p.validations, p.messages, p.annotations}
	} else {
		program.match(run)
		input.Namespace = nil
		for _, condition := range p.conditions {
			lists = append(lists, []*celenv.Expression{condition.Expression})
		}
	}
	var cost int64
	for _, list := range lists {
		scope := input.Scope(t.Context(), celconfig.RuntimeCELCostBudget)
		if _, err := scope.EvalAll(list); err != nil {
			return err.Error(), true
		}
		cost += celconfig.RuntimeCELCostBudget - scope.Remaining
	}
	if run.Spent() < uint64(cost) {
		return fmt.Sprintf("the bound %d is below the cost %d", run.Spent(), cost), true
	}
	return "", true
}

type described struct {
	result rules.Result
	err    string
}

func (p *comparedPolicy) describe(out outcomes) described {
	var found report
	found.add(p.validatingPolicy, &out)
	result, err := found.result()
	return described{result, fmt.Sprint(err)}
}

// handOvers counts evaluations by whether the compiled evaluator was sure.
type handOvers struct{ sure, unsure int }

func (h *handOvers) count(sure bool) {
	if sure {
		h.sure++
	} else {
		h.unsure++
	}
}

func (h *handOvers) requireSure(t *testing.T, percent int) {
	t.Helper()
	t.Logf("%d evaluations stayed compiled, and %d were handed over", h.sure, h.unsure)
	if h.sure == 0 || 100*h.sure < percent*(h.sure+h.unsure) {
		t.Errorf("fewer than %d%% stayed compiled", percent)
	}
}

func (h *handOvers) compare(t *testing.T, p *comparedPolicy, input celenv.Input) {
	t.Helper()
	difference, sure := p.difference(t, input)
	if difference != "" {
		t.Fatalf("%s: %s\nobject %s\nparams %s", p.name, difference, input.Request.Object.JSON(), input.Params.JSON())
	}
	h.count(sure)
}

func forEachSeed(t *testing.T, try func(*rand.Rand)) {
	seeds := uint64(300)
	if testing.Short() {
		seeds = 60
	}
	seed := *firstSeed
	defer func() { t.Logf("the last seed was %d", seed) }()
	for end := time.Now().Add(*soak); seed < *firstSeed+seeds || time.Now().Before(end); seed++ {
		try(rand.New(rand.NewPCG(seed, 0)))
	}
}

func TestPublishedPoliciesStayCompiled(t *testing.T) {
	for _, source := range []string{"kubescape", "gatekeeper-library"} {
		t.Run(source, func(t *testing.T) {
			var counts handOvers
			for _, suite := range readCorpus(t, source) {
				for _, source := range suite.requests {
					request := requestFrom(t, source)
					for _, p := range suite.policies {
						counts.compare(t, p, celenv.Input{Request: request, Params: p.someParams(), Namespace: suite.namespace(request)})
					}
				}
			}
			counts.requireSure(t, 95)
		})
	}
}

func TestCompiledAgreesOnMutatedObjects(t *testing.T) {
	suites := readCorpus(t, "kubescape", "gatekeeper-library")
	bench := filepath.Join(os.Getenv("GAVEL_EXTERNAL_DATA"), "bench")
	// These policies are compiled together, and so share their work.
	together := readSuite(t, filepath.Join(bench, "policies-51.yaml"))
	together.requests = readRequests(t, filepath.Join(bench, "pod-review.json"))
	suites = append(suites, together)
	var counts handOvers
	forEachSeed(t, func(random *rand.Rand) {
		mutate := func(object *rules.Object) *rules.Object {
			return objectFrom(t, celgen.Mutate(random, object.Unstructured().Object, 10+random.IntN(60)))
		}
		suite := suites[random.IntN(len(suites))]
		donor := []*corpusSuite{suite, suite, together, suites[random.IntN(len(suites))]}[random.IntN(4)]
		request := requestFrom(t, donor.requests[random.IntN(len(donor.requests))])
		request.Object = mutate(request.Object)
		if random.IntN(30) == 0 {
			suite = together
		}
		for _, p := range suite.policies {
			params := p.someParams()
			if params != nil && random.IntN(3) == 0 {
				params = mutate(params)
			}
			counts.compare(t, p, celenv.Input{Request: request, Params: params, Namespace: suite.namespace(request)})
		}
	})
	counts.requireSure(t, 50)
}

func TestCompiledAgreesOnRandomPolicies(t *testing.T) {
	language, err := celenv.New("")
	if err != nil {
		t.Fatal(err)
	}
	var counts handOvers
	forEachSeed(t, func(random *rand.Rand) {
		params := celgen.Object(random)
		params["apiVersion"], params["kind"], params["metadata"] = "example.com/v1", "Settings", map[string]string{"name": "random"}
		documents := randomPolicy(t, celgen.New(language.Env(), random), random)
		policies, _ := loadCompared(documents, []*rules.Object{objectFrom(t, params)})
		for _, p := range policies {
			for range 6 {
				request := &rules.Request{Name: "a", Object: objectFrom(t, celgen.Object(random)), OldObject: objectFrom(t, celgen.Object(random))}
				request.Requested.Resource.Version = []string{"", "v2"}[random.IntN(2)]
				input := celenv.Input{Request: request, Params: p.someParams()}
				if random.IntN(2) == 0 {
					input.Params, input.Namespace = objectFrom(t, celgen.Object(random)), objectFrom(t, params)
				}
				difference, sure := p.difference(t, input)
				if difference != "" && p.differencePersists(t, input) {
					t.Fatalf("%s\n%s\nobject %s", difference, documents[0].JSON(), request.Object.JSON())
				}
				counts.count(sure)
			}
		}
	})
	counts.requireSure(t, 10)
}

// differencePersists reports whether a difference persists: the reference takes a map literal in random order.
func (p *comparedPolicy) differencePersists(t *testing.T, input celenv.Input) bool {
	for range 300 {
		if difference, _ := p.difference(t, input); difference == "" {
			return false
		}
	}
	return true
}

func randomPolicy(t *testing.T, generator *celgen.Generator, random *rand.Rand) []*rules.Object {
	type fields = map[string]any
	generator.Roots = []string{"object", "object", "oldObject", "params"}
	generator.Names = []string{"dyn(request.resource.version)", "dyn(request.name)", "dyn(namespaceObject == null)"}
	// Kubernetes refuses an expression whose type is dyn, which these operators rule out.
	condition := func() string { return "!!(" + generator.Expression(types.BoolType, 1+random.IntN(2)) + " && true)" }
	text := func() string { return "'' + string(" + generator.Expression(types.StringType, 1+random.IntN(2)) + ")" }
	spec := fields{
		"paramKind":        fields{"apiVersion": "example.com/v1", "kind": "Settings"},
		"matchConstraints": fields{"resourceRules": []fields{{"apiGroups": []string{""}, "apiVersions": []string{"v1"}, "operations": []string{"*"}, "resources": []string{"pods"}}}},
	}
	if random.IntN(3) == 0 {
		spec["matchConditions"] = []fields{{"name": "a", "expression": condition()}, {"name": "b", "expression": condition() + " || request.resource.version == ''"}}
	}
	var variables []fields
	for _, name := range []string{"a", "b"} {
		variables = append(variables, fields{"name": name, "expression": generator.Expression(generator.Type(), 2)})
		generator.Names = append(generator.Names, "dyn(variables."+name+")", "dyn(variables."+name+")")
	}
	spec["variables"] = variables
	spec["validations"] = []fields{{"expression": condition(), "messageExpression": text()}, {"expression": condition(), "message": "plain"}}
	if random.IntN(3) == 0 {
		spec["auditAnnotations"] = []fields{{"key": "a", "valueExpression": text()}, {"key": "b", "valueExpression": "null"}}
	}
	document := func(kind string, spec fields) *rules.Object {
		return objectFrom(t, fields{"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": fields{"name": "random"}, "spec": spec})
	}
	return []*rules.Object{document(validatingKind, spec), document(validatingKind+bindingSuffix, fields{
		"policyName": "random", "validationActions": []string{"Deny"}, "paramRef": fields{"name": "random", "parameterNotFoundAction": "Deny"},
	})}
}
