package facts_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/gavel-policy/gavel/clients/facts"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// These tests cover what only files do. What files share with a cluster is in the contract suite
// of adapter/internal/factcache.

const (
	widgetCRD = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"widgets.example.com"},
		"spec":{"group":"example.com","scope":"Namespaced","names":{"kind":"Widget","plural":"widgets"},
		"conversion":{"strategy":"Webhook"},"versions":[{"name":"v2","served":true},{"name":"v1","served":true,
		"schema":{"openAPIV3Schema":{"type":"object","properties":{"size":{"type":"integer","default":3}}}}}]}}`
	widget       = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"a"}}`
	placedWidget = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"b","namespace":"shop"}}`
	shop         = `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop","labels":{"team":"a"}}}`

	widgets    = `kind{api_version:"example.com/v1" kind:"Widget"}`
	widgetsV2  = `kind{api_version:"example.com/v2" kind:"Widget"}`
	namespaces = `kind{api_version:"v1" kind:"Namespace"}`
)

type filesTest struct {
	objects []string
	query   string
	// want is a part of the objects' JSON, "none", or a reason.
	want string
}

func TestFiles(t *testing.T) {
	runFilesTests(t, facts.NewFiles, map[string]filesTest{
		"a missing Namespace is made up": {
			nil, `objects{` + namespaces + `name:"bank"}`, `"metadata":{"labels":{"kubernetes.io/metadata.name":"bank"},"name":"bank"}`,
		},
		"an object makes its kind served":         {[]string{widget}, `objects{` + widgets + `name:"other"}`, "none"},
		"a kind with no namespaces has none":      {[]string{widget}, `objects{` + widgets + `namespace:"shop"}`, `{"name":"a"}`},
		"one namespace makes the kind namespaced": {[]string{widget, placedWidget}, `objects{` + widgets + `name:"a"}`, `"namespace":"default"`},
		"a later CRD gives the scope":             {[]string{widget, widgetCRD}, `objects{` + widgets + `}`, `"namespace":"default"`},
		"a later CRD gives the defaults":          {[]string{widget, widgetCRD}, `objects{` + widgets + `}`, `"size":3`},
		"a Secret is as the API server stores it": {
			[]string{`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"},"stringData":{"pin":"42"}}`},
			`objects{kind{api_version:"v1" kind:"Secret"}}`, `"data":{"pin":"NDI="}`,
		},
		"a later object replaces an earlier one": {
			[]string{shop, strings.Replace(shop, `"a"`, `"b"`, 1)}, `objects{` + namespaces + `label_selector:"team=a"}`, "none",
		},
		"another version is not none":          {[]string{widget}, `objects{` + widgetsV2 + `name:"a"}`, "NOT_SUPPLIED"},
		"a conversion webhook cannot be run":   {[]string{widgetCRD, widget}, `objects{` + widgetsV2 + `}`, "NOT_SUPPLIED"},
		"paths may differ in another version":  {[]string{widget}, `objects{` + widgetsV2 + `having{path:"spec.x" values:"1"}}`, "NOT_SUPPLIED"},
		"a name that no version has is absent": {[]string{widget}, `objects{` + widgetsV2 + `name:"other"}`, "none"},
		"an access review":                     {nil, `access{json:"{}"}`, "NOT_SUPPLIED"},
	})
}

func TestPartialFiles(t *testing.T) {
	const widgetSchema = `schema{api_version:"example.com/v1" kind:"Widget"}`
	runFilesTests(t, facts.NewPartialFiles, map[string]filesTest{
		"an added Namespace":            {[]string{shop}, `objects{` + namespaces + `name:"shop"}`, `"team":"a"`},
		"a made-up Namespace":           {nil, `objects{` + namespaces + `name:"bank"}`, `"name":"bank"`},
		"a list of Namespaces":          {[]string{shop}, `objects{` + namespaces + `}`, "NOT_SUPPLIED"},
		"an added CRD":                  {[]string{widgetCRD}, widgetSchema, "widgets.example.com"},
		"a CRD that was not added":      {nil, widgetSchema, "NOT_SUPPLIED"},
		"the schema of a built-in kind": {nil, `schema{api_version:"v1" kind:"Pod"}`, "none"},
		"objects of an added CRD":       {[]string{widgetCRD}, `objects{` + widgets + `}`, "NOT_SUPPLIED"},
		"objects of an unknown kind":    {nil, `objects{` + widgets + `}`, "NOT_SUPPLIED"},
	})
}

func runFilesTests(t *testing.T, newFiles func() *facts.Files, tests map[string]filesTest) {
	t.Helper()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			query := &gavelv1.Query{}
			if err := prototext.Unmarshal([]byte(test.query), query); err != nil {
				t.Fatal(err)
			}
			files := newFiles()
			for _, object := range test.objects {
				files.Peek(query) // An earlier lookup must not fix the answer.
				if err := files.Add([]byte(object)); err != nil {
					t.Fatal(err)
				}
			}
			fact, got := files.Lookup(t.Context(), query), "none"
			if unavailable := fact.GetUnavailable(); unavailable != nil {
				got = unavailable.GetReason().String()
			} else if items := fact.GetFound().GetItems(); len(items) > 0 {
				got = items[0].GetJson()
			}
			if !strings.Contains(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestLoadNamesThePlaceOfAMistake(t *testing.T) {
	for object, want := range map[string]string{
		"{apiVersion: v1, kind: Pod, metadata: {generateName: a-}}":                                      "needs a metadata.name",
		"{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {live: true}}}":                   `"live" must be a string`,
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {frozen: true}}":                   "data.frozen",
		"{apiVersion: v1, kind: namespace, metadata: {name: a}}":                                         "Namespace",
		"{apiVersion: a/b/c, kind: Pod, metadata: {name: a}}":                                            "apiVersion",
		"{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.b.c}}": "needs spec.group",
	} {
		path := filepath.Join(t.TempDir(), "state.yaml")
		if err := os.WriteFile(path, []byte("# State\n---\n"+object), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := facts.Load(path)
		if err == nil || !strings.HasPrefix(err.Error(), path+":3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 3 and %q", object, err, want)
		}
	}
}
