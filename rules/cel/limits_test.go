package cel_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
)

const pastTheLimit = "the cost limit of 100000 is exceeded"

// The release is one that has all functions.
var limited = rules.Environment{CEL: rules.CELOptions{KubernetesVersion: "1.37", CostLimit: 100_000}}

// numbered repeats a text, with its number for # and the one before for ^.
func numbered(count int, text string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(strings.NewReplacer("#", strconv.Itoa(i), "^", strconv.Itoa(i-1)).Replace(text))
	}
	return all.String()
}

func validating(expression string) string {
	return fmt.Sprintf("{validations: [{expression: %q}]}", expression)
}

// chained defines the variables v0 to vN, each from the one before it, which next calls V.
func chained(n int, first, next string) string {
	variables := fmt.Sprintf("variables: [{name: v0, expression: %q}", first)
	for i := range n {
		variables += fmt.Sprintf(", {name: v%d, expression: %q}", i+1, strings.ReplaceAll(next, "V", fmt.Sprint("variables.v", i)))
	}
	return variables + "]"
}

func mutating(mutations string) string { return "{mutations: [" + mutations + "]}" }

func compileLimited(t *testing.T, settings string) *rules.Rule {
	t.Helper()
	rule, err := cel.New().Compile(rules.Settings{Values: parse(t, settings), Match: pods, Environment: limited})
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

// largePod has text of 200 KB, a word of 2 KB, 20,000 args and 5,000 labels.
func largePod(t *testing.T) *rules.Request {
	t.Helper()
	request := creating(t, "{apiVersion: v1, kind: Pod}")
	var err error
	request.Object, err = rules.ParseObject(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod",
		"metadata": {"annotations": {"text": %q, "word": %q}, "labels": {%s "a": ""}}, "spec": {"containers": [{"name": "a", "args": [%s "a"]}]}}`,
		strings.Repeat("a", 200_000), strings.Repeat("a", 2000), numbered(5000, `"l#": "",`), numbered(20_000, `"#",`)))
	if err != nil {
		t.Fatal(err)
	}
	request.Facts = &answers{objects: map[string]*rules.Object{"large": request.Object}}
	return request
}

var partsOfLargePod = strings.NewReplacer("TEXT", "object.metadata.annotations.text", "WORD", "object.metadata.annotations.word",
	"ARGS", "object.spec.containers[0].args", "LABELS", "object.metadata.labels")

// costly has rules that pass the limit on largePod, but take no more than a few hundred megabytes without it.
func costly() map[string]string {
	doubled := func(next string) string {
		return "{" + chained(20, "dyn(['a'])", next) + ", validations: [{expression: 'variables.v20 != null'}]}"
	}
	times := func(n int, expression string) string {
		return validating(fmt.Sprintf("lists.range(%d).all(i, %s)", n, expression))
	}
	const half = "lists.range(10000).all(i, true)"
	return map[string]string{
		"turns of a loop":          times(500, "lists.range(100).all(j, true)"),
		"hidden by ||":             validating("lists.range(50000).all(i, true) || true"),
		"validations together":     "{validations: [" + numbered(3, "{expression: '"+half+"'},") + "]}",
		"variables together":       "{" + chained(2, half, half+" && V") + ", validations: [{expression: variables.v2 || true}]}",
		"mutations together":       mutating(numbered(3, patches("", half+" ? [] : [JSONPatch{}]")+",")),
		"items":                    "{validations: [" + numbered(5, "{forEach: 'spec.containers[0].args', expression: 'true'},") + "]}",
		"converting items":         "{validations: [" + numbered(30, "{forEach: spec.containers, expression: item != null},") + "]}",
		"empty collections":        "{validations: [" + numbered(30, "{forEach: 'spec.containers[0].args[*].x', expression: 'true'},") + "]}",
		"findings":                 "{validations: [{forEach: metadata.labels, expression: 'false', message: " + strings.Repeat("a", 20_000) + "}]}",
		"lookups":                  "{lookups: [" + numbered(20, `{name: l#, kind: {apiVersion: v1, kind: Pod}, byName: "'large'"},`) + "], validations: [" + numbered(20, "{expression: lookups.l# != null},") + "]}",
		"replace":                  validating("TEXT.replace('a', WORD.substring(1500)) != ''"),
		"join":                     validating("ARGS.join(WORD) != ''"),
		"format's precision":       validating("('%.9999999' + 'f').format([1.0]) != ''"),
		"lists.range":              validating("lists.range(900000) != []"),
		"a constant pattern":       validating("TEXT.matches('a{200}b')"),
		"a computed pattern":       validating("TEXT.find('a{200}' + 'b') == ''"),
		"compiling a pattern":      validating("''.matches(WORD.substring(1900).replace('a', 'a{1000}'))"),
		"Unicode classes":          validating(`''.matches(WORD.replace('a', r'\pL'))`),
		"folding ranges":           validating(`''.matches('(?i)' + WORD.substring(1970).replace('a', r'[B-\x{1E942}]'))`),
		"findAll":                  validating("(WORD + WORD).findAll('a*b|a') != []"),
		"indexOf":                  validating("TEXT.indexOf(WORD + 'b') < 0"),
		"sets":                     validating("sets.contains(ARGS, ARGS.slice(0, 500))"),
		"distinct":                 validating("ARGS.slice(0, 2000).distinct() != []"),
		"a quantity's exponent":    validating("quantity('1e999999').isGreaterThan(quantity('1'))"),
		"a quantity's digits":      validating("isQuantity(TEXT.replace('a', '1'))"),
		"comparing":                times(100, "object == object"),
		"searching a list":         times(100, "!('b' in ARGS)"),
		"a long key":               times(100, "LABELS[TEXT] == '' || true"),
		"sorting keys":             times(100, "LABELS.exists(k, true)"),
		"a long URL":               validating("[url('https://a/?' + TEXT)].all(u, lists.range(100).all(i, u.getQuery() != {}))"),
		"time zones":               times(5000, "now.getHours('UTC') >= 0"),
		"doubling by +":            doubled("V + V"),
		"doubling in a list":       doubled("dyn([V, V])"),
		"doubling in a map":        doubled("dyn({'a': V, 'b': V})"),
		"doubling in a loop":       doubled("dyn([1, 2].map(i, V))"),
		"doubling in transformMap": doubled("dyn([1, 2].transformMap(i, v, V))"),
		"doubling in optMap":       doubled("optional.of(V).optMap(x, dyn([optional.of(x), optional.of(x)])).value()"),
		"doubling in an Object":    mutating(merges("", "[dyn(1)]"+numbered(6, ".map(x, dyn(Object{"+numbered(12, "a#: x, ")+"}))")+".size() > 0 ? Object{} : Object{}")),
		"an error's text":          "{" + chained(60, "LABELS[TEXT]", "V") + ", validations: [{expression: variables.v60 == '' || true}]}",
		"a large patch":            mutating(patches("", "[JSONPatch{op: 'add', path: '/spec/containers/0/command', value: lists.range(8).map(i, TEXT)}]")),
		"many operations":          mutating(patches("", "lists.range(500).map(i, JSONPatch{op: 'test', path: '/kind', value: 'Pod'})")),
		"copies of copies":         mutating(patches("", "[JSONPatch{op: 'add', path: '/x', value: {'a': WORD}}] + lists.range(9).map(i, JSONPatch{op: 'copy', from: '/x', path: '/x/' + string(i)})")),
		"copies in each item":      mutating(patches("spec.containers", "lists.range(4).map(i, JSONPatch{op: 'copy', from: '/args', path: '/command'})")),
		"growth in each item":      mutating(patches("metadata.labels", "[JSONPatch{op: 'replace', path: '', value: WORD}]")),
		"converting each result":   mutating(numbered(20, merges("", "Object{metadata: Object.metadata{name: 'a#'}}")+",")),
		"Kubernetes' patcher":      mutating(patches("", "[JSONPatch{op: 'remove', path: '/absent'}]")),
	}
}

func run(ctx context.Context, rule *rules.Rule, request *rules.Request) (err error) {
	if rule.Validate != nil {
		_, err = rule.Validate(ctx, request)
	} else {
		_, err = rule.Mutate(ctx, request, request.Object.Unstructured())
	}
	return err
}

func TestCostLimitStopsARuleBeforeItAllocates(t *testing.T) {
	request := largePod(t)
	for name, settings := range costly() {
		t.Run(name, func(t *testing.T) {
			rule := compileLimited(t, partsOfLargePod.Replace(settings))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			if err := run(t.Context(), rule, request); !strings.Contains(fmt.Sprint(err), pastTheLimit) {
				t.Errorf("got %.200v, want %q", err, pastTheLimit)
			}
			if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 64<<20 {
				t.Errorf("it allocated %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
			}
		})
	}
}

func TestCheapRulesJudgeALargeObject(t *testing.T) {
	expect(t, compileLimited(t, validating(partsOfLargePod.Replace(
		"object != oldObject && size(TEXT) > 0 && TEXT.matches('^a+$') && !TEXT.contains('secret') && !('b' in ARGS) && LABELS.all(k, k != '')"))), largePod(t))
}

func TestOptMapCannotMakeAListHoldItself(t *testing.T) {
	expect(t, compileLimited(t, validating("optional.of(dyn([])).optMap(x, size(x + [1]) + size(x)).optMap(n, n == 1).value()")), largePod(t))
}

// cancelling ends the context at the first lookup.
type cancelling struct {
	answers
	cancel func()
}

func (c *cancelling) Lookup(query rules.Query) (rules.Answer, error) {
	c.cancel()
	return c.answers.Lookup(query)
}

func TestLimitedRuleStopsWithItsContext(t *testing.T) {
	rule := compileLimited(t, "{lookups: ["+numbered(2, `{name: l#, kind: {apiVersion: v1, kind: Pod}, byName: "'a'"},`)+"], validations: [{expression: lookups.l0 != null || lookups.l1 != null}]}")
	ctx, cancel := context.WithCancel(t.Context())
	request, facts := creating(t, "{apiVersion: v1, kind: Pod}"), &cancelling{cancel: cancel}
	request.Facts = facts
	if err := run(ctx, rule, request); !errors.Is(err, context.Canceled) || len(facts.asked) != 1 {
		t.Errorf("got %v after %d lookups", err, len(facts.asked))
	}
}

func TestEvidenceHasABudgetOfItsOwn(t *testing.T) {
	request := largePod(t)
	request.Explain = true
	findings := expect(t, compileLimited(t, "{validations: ["+numbered(4, "{message: m, expression: object.metadata == null},")+"]}"), request,
		"Forbidden : m", "Forbidden : m", "Forbidden : m", "Forbidden : m")
	if len(findings[0].Evidence) != 1 || len(findings[3].Evidence) != 0 {
		t.Errorf("want evidence for the first finding, and none for the last: %v", findings)
	}
}

func TestCostLimitRefusesWhatIsSlowToCompile(t *testing.T) {
	const largeType = "limit of 12 parts"
	then := func(variables string) string { return "{" + variables + ", validations: [{expression: 'true'}]}" }
	for name, c := range map[string]struct{ settings, want string }{
		"types that double":     {validating("[0]" + strings.Repeat(".map(x, {x: x})", 6) + " != []"), largeType},
		"through variables":     {then(chained(6, "0", "{V: V}")), largeType},
		"through optionals":     {then(chained(6, "optional.of(0)", "V.optMap(x, {x: x})")), largeType},
		"through transformMap":  {then(chained(6, "{0: 0}", "V.transformMap(k, v, V)")), largeType},
		"deep types":            {then(chained(20, "0", "[V]")), largeType},
		"types left to infer":   {validating("[].all(m, m[[0]] == 0)"), "is not known"},
		"deep nesting":          {validating(strings.Repeat("(", 40) + "true" + strings.Repeat(")", 40)), "limit exceeded: 32"},
		"chains of optMap":      {validating("optional.of(0)" + strings.Repeat(".optMap(x, x)", 5) + ".hasValue()"), "4 uses of optMap"},
		"a long expression":     {validating("'" + strings.Repeat("a", 9000) + "' != ''"), "8192 bytes"},
		"many operations":       {validating(strings.Repeat("1 == 1 && ", 200) + "true"), "300 operations"},
		"operations together":   {then(chained(11, "true", strings.Repeat("now == now && ", 50)+"V")), "2000 operations"},
		"many literals":         {validating("1 in [" + strings.Repeat("1,", 2000) + "1]"), "2000 literals"},
		"many expressions":      {then(chained(100, "true", "V")), "100 expressions"},
		"a large pattern":       {validating("''.matches('" + strings.Repeat("a{1000}", 30) + "')"), "limit of 50000"},
		"a bad pattern":         {validating("''.find('(') == ''"), "missing closing )"},
		"all variables at once": {then(chained(1, "0", "[dyn(variables)]")), "only as variables.NAME"},
		"many paths":            {"{validations: [{expression: 'true', forEach: [" + numbered(65, "a#,") + "]}]}", "the limit is 64"},
	} {
		if _, err := cel.New().Compile(rules.Settings{Values: parse(t, c.settings), Match: pods, Environment: limited}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %.300v, want %q", name, err, c.want)
		}
	}
	many := rules.Match(rules.Writes("", []string{"v1"}, strings.Fields(strings.Repeat("pods ", 33))...))
	if _, err := cel.New().Compile(rules.Settings{Values: parse(t, validating("true")), Match: many, Environment: limited}); !strings.Contains(fmt.Sprint(err), "the limit is 32") {
		t.Errorf("many resources: got %v", err)
	}
	if warnings := compileLimited(t, validating(numbered(30, "has(object.a#) && ")+"true")).Lint(); len(warnings) != 20 || strings.Contains(warnings[0].Detail, "has(") {
		t.Errorf("want 20 warnings that do not quote the long line, got %v", warnings)
	}
}

// The rules share checkers, which must not answer for one with another's variables.
func TestLimitedRulesCompileSideBySide(t *testing.T) {
	var group sync.WaitGroup
	for i := range 4 {
		values := parse(t, fmt.Sprintf("{appliesTo: podSpec, variables: [{name: v%d, expression: podSpec}], validations: [{expression: has(variables.v%[1]d.typo%[1]d)}]}", i))
		group.Go(func() {
			for range 10 {
				rule, err := cel.New().Compile(rules.Settings{Values: values, Environment: limited})
				if err != nil {
					t.Error(err)
				} else if warnings := rule.Lint(); len(warnings) != 1 || !strings.Contains(warnings[0].Detail, fmt.Sprintf("undefined field 'typo%d'", i)) {
					t.Errorf("rule %d: %v", i, warnings)
				}
			}
		})
	}
	group.Wait()
}

func TestLimitedRulesAreSmall(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	kept, before := make([]*rules.Rule, 201), int64(0)
	for i := range kept {
		if i == 1 {
			before = heap() // The first has built what all share.
		}
		kept[i] = compileLimited(t, `{appliesTo: podSpec, validations: [{forEach: allContainers, expression: "item.image.matches('^registry[.]example/')"},
			{expression: "has(podMetadata.labels) && 'team' in podMetadata.labels"}]}`)
		kept[i].Lint = nil
		expect(t, kept[i], creating(t, "{apiVersion: v1, kind: Pod, metadata: {labels: {team: a}}, spec: {containers: [{image: registry.example/a}]}}"))
	}
	if each := (heap() - before) / int64(len(kept)-1); each > 20_000 {
		t.Errorf("a rule keeps %d bytes", each)
	}
	runtime.KeepAlive(kept)
}
