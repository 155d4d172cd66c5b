package rules_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
	"github.com/gavel-policy/gavel/server/servertest"
)

// toy is a policy language. A Template defines a kind of its group, as in Gatekeeper: each
// document of that kind forbids one key of ConfigMaps. A Pardon is an exception.
type toy struct{ name string }

func (l toy) Name() string { return l.name }

func (toy) Compile(rules.Settings) (*rules.Rule, error) {
	return nil, errors.New("write a Template and a document of its kind")
}

func (toy) Owns(kind schema.GroupVersionKind) bool { return kind.Group == "toy.example.com" }

func (toy) CompileDocuments(documents []*rules.Object, _ rules.Environment) (compiled rules.Compiled) {
	var unused []rules.Problem
	for i, document := range documents {
		kind := document.Kind().Kind
		template := slices.IndexFunc(documents, func(other *rules.Object) bool { return other.Text("spec", "defines") == kind })
		switch {
		case kind == "Panic":
			panic("on purpose")
		case kind == "Template":
			if !slices.ContainsFunc(documents, func(other *rules.Object) bool { return other.Kind().Kind == document.Text("spec", "defines") }) {
				unused = append(unused, rules.Problem{Document: i, Err: field.NotFound(field.NewPath("spec", "defines"), document.Text("spec", "defines"))})
			}
		case kind == "Pardon":
			compiled.Exceptions = append(compiled.Exceptions, pardon(i, document))
		case template < 0:
			compiled.Problems = append(compiled.Problems, rules.Problem{Document: i, Err: field.Invalid(field.NewPath("kind"), kind, "no Template defines it")})
		default:
			compiled.Policies = append(compiled.Policies, rules.Policy{
				Name: document.Name(), Documents: []int{i, template},
				Bindings: []rules.Binding{forbid(document, documents[template].Text("spec", "message"))},
			})
		}
	}
	compiled.Lint = func() []rules.Problem { return unused }
	return compiled
}

func forbid(document *rules.Object, message string) (binding rules.Binding) {
	key := document.Text("spec", "key")
	if action := document.Text("spec", "action"); action != "" {
		binding.Actions = []registrationv1.ValidationAction{registrationv1.ValidationAction(action)}
	}
	binding.Rule = &rules.Rule{
		Match: rules.Match(rules.Writes("", []string{"v1"}, "configmaps")),
		Validate: func(_ context.Context, request *rules.Request) (result rules.Result, _ error) {
			if request.Object.Get("data", key).IsSet() {
				result.Findings = []rules.Finding{{Code: "Forbidden", Field: "data." + key, Message: message}}
			}
			return result, nil
		},
	}
	return binding
}

func pardon(index int, document *rules.Object) rules.Exception {
	onlyNamed := func(_ context.Context, request *rules.Request) (string, error) {
		if request.Name != document.Text("spec", "object") {
			return "object", nil
		}
		return "", nil
	}
	return rules.Exception{
		Document: index, Name: document.Name(), Rules: []string{document.Text("spec", "policy")}, Conditions: rules.Conditions{Match: onlyNamed},
	}
}

func toyDocument(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: toy.example.com/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

var noPasswords = toyDocument("Template", "secrets", "defines: NoKey, message: belongs in a Secret") + toyDocument("NoKey", "passwords", "key: password")

func TestALanguageIsAModule(t *testing.T) {
	engine := servertest.New(t, noPasswords+
		toyDocument("NoKey", "tokens", "key: token, action: Warn")+
		toyDocument("Pardon", "legacy", "policy: passwords, object: legacy")+
		"---\n{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: vendor}, spec: {rules: [passwords], match: {objectSelector: {matchLabels: {vendor: x}}}}}\n",
		toy{"toy"})
	for _, c := range []struct {
		metadata, key, want string
		action              gavelv1.Action
	}{
		{"name: web", "password", "passwords: belongs in a Secret ", gavelv1.Action_ACTION_DENY},
		{"name: web", "token", "tokens: belongs in a Secret ", gavelv1.Action_ACTION_WARN},
		{"name: legacy", "password", "passwords: belongs in a Secret legacy", gavelv1.Action_ACTION_UNSPECIFIED},
		{"name: web, labels: {vendor: x}", "password", "passwords: belongs in a Secret vendor", gavelv1.Action_ACTION_UNSPECIFIED},
	} {
		result := servertest.Decide(t, engine, servertest.Request{Object: fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {%s}, data: {%s: x}}", c.metadata, c.key)})
		if !slices.Equal(result.Findings(c.action), []string{"data." + c.key + " Forbidden"}) {
			t.Fatalf("%+v: got %v", c, result.Decision)
		}
		if finding := result.Decision.GetFindings()[0]; finding.GetRule()+": "+finding.GetMessage()+" "+finding.GetException() != c.want {
			t.Errorf("%+v: got %v", c, finding)
		}
	}
}

func TestALanguagesMistakesHaveTheirLines(t *testing.T) {
	const rule = "---\n{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: passwords}, spec: {module: %s}}\n"
	for want, more := range map[string]string{
		`policies.yaml:13: NoKy "x": kind: Invalid value: "NoKy": no Template defines it`:  toyDocument("NoKy", "x", ""),
		`policies.yaml:15: Template "x": spec.defines: Not found: "Other"`:                 toyDocument("Template", "x", "defines: Other"),
		`policies.yaml:15: NoKey "x": spec: the actions ["Block"] are not all`:             toyDocument("NoKey", "x", "action: Block"),
		`Pardon "x": spec.rules[0]: there is no rule "pasword"; did you mean "passwords"?`: toyDocument("Pardon", "x", "policy: pasword"),
		`Rule "passwords": metadata.name: the name is taken by the NoKey at`:               fmt.Sprintf(rule, "replica-limit"),
		`write a Template and a document of its kind`:                                      fmt.Sprintf(rule, "toy"),
		`module "toy" panicked: on purpose`:                                                toyDocument("Panic", "x", ""),
	} {
		problems := server.Lint(servertest.Options(t, noPasswords+more, toy{"toy"}, replicaLimit{}), time.Now())
		if !strings.Contains(fmt.Sprint(problems), want) {
			t.Errorf("got:  %v\nwant: %s", problems, want)
		}
	}
}

func TestModulesMayNotShareANameOrAKind(t *testing.T) {
	for want, second := range map[string]toy{`two modules named "toy"`: {"toy"}, `modules "toy" and "other" both own this kind`: {"other"}} {
		if _, err := server.New(servertest.Options(t, noPasswords, toy{"toy"}, second)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAPolicysDigestFollowsAllItsDocuments(t *testing.T) {
	digest := func(policies string) string {
		description, err := servertest.New(t, policies, toy{"toy"}).Describe(t.Context(), &gavelv1.DescribeRequest{})
		if err != nil {
			t.Fatal(err)
		}
		return description.GetInterests()[0].GetDigest()
	}
	before := digest(noPasswords)
	if digest(strings.Replace(noPasswords, "a Secret", "a vault", 1)) == before {
		t.Error("a changed Template kept the digest")
	}
	if digest(noPasswords+toyDocument("NoKey", "tokens", "key: token")) != before {
		t.Error("another policy changed the digest")
	}
}
