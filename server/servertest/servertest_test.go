package servertest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/server/servertest"
)

var configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")

// copies puts a suffix on data.name, and refuses a ConfigMap whose data.from names none.
type copies struct{}

func (copies) Name() string { return "copies" }

func (copies) Compile(source rules.Settings) (*rules.Rule, error) {
	settings, err := rules.DecodeSettings(source, struct {
		Suffix string `json:"suffix"`
		Always bool   `json:"always"`
	}{})
	return &rules.Rule{
		Match:         rules.Match(rules.Writes("", []string{"v1"}, "configmaps")),
		Reads:         []rules.Read{{Kind: configMapKind}},
		AllowExisting: true,
		Mutate: func(_ context.Context, request *rules.Request, object *unstructured.Unstructured) (rules.Result, error) {
			if name := request.Object.Text("data", "name"); settings.Always || !strings.HasSuffix(name, settings.Suffix) {
				return rules.Result{}, unstructured.SetNestedField(object.Object, name+settings.Suffix, "data", "name")
			}
			return rules.Result{}, nil
		},
		Validate: func(_ context.Context, request *rules.Request) (rules.Result, error) {
			if from, err := request.Get(configMapKind, request.Namespace, request.Object.Text("data", "from")); from != nil || err != nil {
				return rules.Result{}, err
			}
			return rules.Result{Findings: []rules.Finding{{Code: "NotFound", Field: "data.from"}}}, nil
		},
	}, err
}

func configMap(data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {" + data + "}}"
}

func TestRightCasesPass(t *testing.T) {
	notFound := []string{"data.from NotFound"}
	servertest.Run(t, copies{},
		servertest.Case{Name: "found in the state", Request: servertest.Request{Object: configMap("from: a"), State: configMap("")}},
		servertest.Case{Name: "absent", Request: servertest.Request{Object: configMap("from: b"), State: configMap("")}, Denied: notFound},
		servertest.Case{Name: "an empty name finds nothing", Request: servertest.Request{Object: configMap(""), State: configMap("")}, Denied: notFound},
		servertest.Case{Name: "old violation", Request: servertest.Request{Object: configMap("from: b"), OldObject: configMap("from: b")}, Excused: notFound},
		servertest.Case{
			Name: "mutated", Settings: "suffix: -copy", Request: servertest.Request{Object: configMap("from: a, name: web"), State: configMap("")},
			Mutated: configMap("name: web-copy, from: a"),
		},
	)
}

type recorder struct {
	testing.TB
	failures string
}

func (r *recorder) Errorf(format string, args ...any) { r.failures += fmt.Sprintf(format, args...) }

func TestWrongCasesFail(t *testing.T) {
	allowed := servertest.Request{Object: configMap("from: a, name: web"), State: configMap("")}
	for want, c := range map[string]servertest.Case{
		`denied ["data.from NotFound"], want []`: {Request: servertest.Request{Object: configMap("")}},
		`warned [], want ["Old"]`:                {Request: allowed, Warned: []string{"Old"}},
		`the object became`:                      {Request: allowed, Settings: "suffix: -copy"},
		`changes its own output`:                 {Request: allowed, Settings: "{suffix: s, always: true}", Mutated: configMap("from: a, name: webs")},
	} {
		test := &recorder{TB: t}
		if c.Check(test, copies{}); !strings.Contains(test.failures, want) {
			t.Errorf("got %q, want a failure with %q", test.failures, want)
		}
	}
}
