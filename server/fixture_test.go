package server_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/timestamppb"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server"
)

var (
	testTime      = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
)

// scripted is a module whose settings say how it behaves. Its scope is the Rule's own match.
type scripted struct{}

type script struct {
	// Forbid refuses each of these keys of data.
	Forbid []string `json:"forbid"`
	// Refuse gives a finding with no field.
	Refuse string `json:"refuse"`
	// Read looks up these ConfigMaps, ignores any error, and refuses if one exists.
	Read       []string `json:"read"`
	Undeclared bool     `json:"undeclared"`
	Error      string   `json:"error"`
	Panic      bool     `json:"panic"`
	Charge     bool     `json:"charge"`
	// Annotate sets annotations. Copy sets data[value] from data[key].
	Annotate      map[string]string `json:"annotate"`
	Copy          map[string]string `json:"copy"`
	Reinvoke      bool              `json:"reinvoke"`
	AllowExisting bool              `json:"allowExisting"`
}

func (scripted) Name() string { return "scripted" }

func (scripted) Compile(settings rules.Settings) (*rules.Rule, error) {
	s, err := rules.DecodeSettings(settings, script{})
	rule := &rules.Rule{Match: settings.Match, Reinvoke: s.Reinvoke, AllowExisting: s.AllowExisting}
	if len(s.Annotate)+len(s.Copy) > 0 {
		rule.Mutate = s.mutate
	} else {
		rule.Validate = s.validate
	}
	if s.Charge {
		rule.Meter = s.validate
	}
	if len(s.Read) > 0 && !s.Undeclared {
		rule.Reads = []rules.Read{{Kind: configMapKind}}
	}
	return rule, err
}

func (s script) validate(_ context.Context, request *rules.Request) (result rules.Result, err error) {
	if s.Panic {
		panic("on purpose")
	}
	for _, key := range s.Forbid {
		if request.Object.Text("data", key) != "" {
			result.Findings = append(result.Findings, rules.Finding{Code: key, Field: "data." + key, Message: "is forbidden"})
		}
	}
	if s.Refuse != "" {
		result.Findings = append(result.Findings, rules.Finding{Code: "Refused", Message: s.Refuse})
	}
	for _, name := range s.Read {
		if found, _ := request.Find(rules.Query{Kind: configMapKind, Namespace: request.Namespace, Name: name}); len(found) > 0 {
			result.Findings = append(result.Findings, rules.Finding{Code: "Exists", Message: name})
		}
	}
	if s.Charge {
		one := corev1.ResourceList{"configmaps": resource.MustParse("1")}
		result.Charges, result.Claims = []rules.Charge{{Amount: one, Limit: one}}, []rules.Claim{{Value: request.Name}}
	}
	if s.Error != "" {
		err = errors.New(s.Error)
	}
	return result, err
}

func (s script) mutate(_ context.Context, request *rules.Request, object *unstructured.Unstructured) (rules.Result, error) {
	var errs []error
	for key, value := range s.Annotate {
		errs = append(errs, unstructured.SetNestedField(object.Object, value, "metadata", "annotations", key))
	}
	for from, to := range s.Copy {
		if value := request.Object.Text("data", from); value != "" {
			errs = append(errs, unstructured.SetNestedField(object.Object, value, "data", to))
		}
	}
	if s.Error != "" {
		errs = append(errs, errors.New(s.Error))
	}
	return rules.Result{}, errors.Join(errs...)
}

// podsOnly is a module with a scope of its own.
type podsOnly struct{}

func (podsOnly) Name() string { return "pods-only" }

func (podsOnly) Compile(rules.Settings) (*rules.Rule, error) {
	rule := &rules.Rule{Validate: script{Refuse: "no pods"}.validate}
	rule.Match.ResourceRules = []registrationv1.NamedRuleWithOperations{{RuleWithOperations: registrationv1.RuleWithOperations{
		Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
		Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods", "pods/resize"}},
	}}}
	return rule, nil
}

// rule writes a scripted Rule. The spec is the inside of a YAML flow mapping.
func rule(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: gavel.dev/v1\nkind: Rule\nmetadata: {name: %s}\nspec: {module: scripted, %s}\n", name, spec)
}

func exception(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: gavel.dev/v1\nkind: Exception\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func optionsFor(t testing.TB, documents ...string) server.Options {
	t.Helper()
	folder := t.TempDir()
	write(t, filepath.Join(folder, "policies.yaml"), strings.Join(documents, ""))
	return server.Options{Policies: []string{folder}, Modules: []rules.Module{scripted{}, podsOnly{}}}
}

func load(t testing.TB, documents ...string) *server.Server {
	t.Helper()
	loaded, err := server.New(optionsFor(t, documents...))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

// object reads YAML.
func object(text string) *gavelv1.Object {
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		panic(err)
	}
	return gavelv1.JSONObject(string(converted))
}

// configMap is shop/settings, with more fields in YAML flow style.
func configMap(fields string) *gavelv1.Object {
	return object("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, " + fields + "}")
}

func create(object *gavelv1.Object, facts ...*gavelv1.Fact) *gavelv1.DecideRequest {
	return &gavelv1.DecideRequest{Admission: &gavelv1.Admission{Object: object}, Facts: facts, Now: timestamppb.New(testTime)}
}

func configMapOfSize(size int) *gavelv1.DecideRequest {
	return create(gavelv1.JSONObject(`{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"` + strings.Repeat("x", size) + `"}}`))
}

func update(old, object *gavelv1.Object) *gavelv1.DecideRequest {
	request := create(object)
	request.Admission.OldObject = old
	return request
}

func call(t testing.TB, decider *server.Server, request *gavelv1.DecideRequest) *gavelv1.DecideResponse {
	t.Helper()
	response, err := decider.Decide(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func found(query *gavelv1.Query, items ...*gavelv1.Object) *gavelv1.Fact {
	return &gavelv1.Fact{Query: query, Answer: &gavelv1.Fact_Found{Found: &gavelv1.Objects{Items: items}}}
}

// expect checks the verdict and the findings, each written "rule code outcome".
func expect(t testing.TB, response *gavelv1.DecideResponse, verdict string, findings ...string) *gavelv1.Decision {
	t.Helper()
	decision := response.GetDecision()
	word := func(name fmt.Stringer) string {
		_, rest, _ := strings.Cut(name.String(), "_")
		return strings.ToLower(rest)
	}
	got := []string{word(decision.GetVerdict())}
	for _, finding := range decision.GetFindings() {
		outcome := word(finding.GetExcuse())
		if len(finding.GetActions()) > 0 {
			outcome = word(finding.GetActions()[0])
		}
		got = append(got, finding.GetRule()+" "+finding.GetCode()+" "+outcome)
	}
	if difference := cmp.Diff(slices.Concat([]string{verdict}, findings), got); difference != "" {
		t.Errorf("verdict and findings (-want +got):\n%s\nresponse: %v", difference, response)
	}
	return decision
}
