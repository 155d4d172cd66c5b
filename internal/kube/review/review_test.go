package review_test

import (
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/gavel-policy/gavel/internal/kube/review"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func wrap(request string) string {
	return `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1beta1","request":` + request + `}`
}

var goodRequests = map[string]struct{ request, want string }{
	"a converted scale": {
		`{"uid":"u","kind":{"group":"autoscaling","version":"v1","kind":"Scale"},
		"resource":{"group":"apps","version":"v1","resource":"deployments"},"subResource":"scale",
		"requestKind":{"group":"apps","version":"v1beta2","kind":"Scale"},
		"requestResource":{"group":"apps","version":"v1beta2","resource":"deployments"},"requestSubResource":"scale",
		"name":"w\u00e9b","namespace":"shop","operation":"UPDATE","dryRun":true,"future":[1],
		"userInfo":{"username":"ann","uid":"7","groups":["a","b"],"extra":{"scopes":["x"]}},
		"object": {"n": 9007199254740993} ,"oldObject":{},"options":{"kind":"UpdateOptions"}}`,
		`uid:"u" operation:OPERATION_UPDATE name:"wéb" namespace:"shop" dry_run:true
		target{group:"apps" version:"v1" resource:"deployments" subresource:"scale" kind{api_version:"autoscaling/v1" kind:"Scale"}}
		requested{group:"apps" version:"v1beta2" resource:"deployments" subresource:"scale" kind{api_version:"apps/v1beta2" kind:"Scale"}}
		user{name:"ann" uid:"7" groups:["a","b"] extra{key:"scopes" value{values:"x"}}}
		object{json:'{"n": 9007199254740993}'} old_object{json:"{}"} options{json:'{"kind":"UpdateOptions"}'}`,
	},
	"a delete, as it was addressed": {
		`{"uid":"u","kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},
		"requestKind":{"version":"v1","kind":"Pod"},"requestResource":{"version":"v1","resource":"pods"},
		"operation":"DELETE","object":null,"oldObject":{},"options":null,"dryRun":false}`,
		`uid:"u" operation:OPERATION_DELETE old_object{json:"{}"} target{version:"v1" resource:"pods" kind{api_version:"v1" kind:"Pod"}}`,
	},
	"escaped keys, and objects that are not the request's": {
		`{"uid":"u","obj\u0065ct" : {"a":"\"}"},"future":{"object":{"b":1}},"userInfo":{"extra":{"options":[]}}},"response":{"object":{"c":1}}`,
		`uid:"u" object{json:'{"a":"\\"}"}'} user{extra{key:"options" value{}}}`,
	},
	"only an object": {`{"uid":"u","object":{}}`, `uid:"u" object{json:"{}"}`},
}

func TestParseCarriesEveryField(t *testing.T) {
	for name, test := range goodRequests {
		t.Run(name, func(t *testing.T) {
			want := new(gavelv1.Admission)
			if err := prototext.Unmarshal([]byte(test.want), want); err != nil {
				t.Fatal(err)
			}
			body := []byte(wrap(test.request))
			got, err := review.Parse(body)
			clear(body)
			if err != nil || got.UID != "u" || got.APIVersion != review.V1beta1 || !proto.Equal(got.Admission, want) {
				t.Errorf("got %v, %v\nwant %v", got, err, want)
			}
		})
	}
}

var badReviews = map[string]struct{ body, cause, uid string }{
	"empty":         {"", "empty", ""},
	"a list":        {"[]", "expected an object", ""},
	"other kind":    {`{"kind":"Pod","request":{"uid":"u"}}`, `kind is "Pod"`, "u"},
	"other version": {`{"kind":"AdmissionReview","apiVersion":"v2","request":{"uid":"u"}}`, `apiVersion is "v2"`, "u"},
	"no request":    {wrap("null"), "no request", ""},
	"cut short":     {wrap(`{"uid":"u","object":{"a":`), "invalid JSON at byte", "u"},
	"trailing text": {wrap(`{"uid":"u"}`) + "{}", "text follows", "u"},
	"operation":     {wrap(`{"operation":"GET","userInfo":{"uid":"no"},"uid":"u"}`), `operation is "GET"`, "u"},
	"text object":   {wrap(`{"object":"\"{uid","uid":"u"}`), "request.object: expected an object", "u"},
	"repeated key":  {wrap(`{"uid":"u","object":{},"object":null}`), `"object" is repeated`, "u"},
	"not UTF-8":     {wrap("{\"object\":{\"a\":\"\xff\"},\"uid\":\"u\"}"), "invalid UTF-8", "u"},
	"many groups":   {wrap(`{"userInfo":{"groups":[` + strings.Repeat(`"",`, 10_000) + `""]},"uid":"u"}`), "more than 10000", "u"},
	"deep lists":    {wrap(`{"uid":"u","future":` + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000) + `}`), "levels deep", "u"},
	"too deep": {
		wrap(`{"object":` + strings.Repeat(`{"uid":`, 10_000) + `"no"` + strings.Repeat("}", 10_000) + `,"uid":"u"}`),
		"levels deep", "u",
	},
}

func TestParseNamesTheCauseAndKeepsTheUID(t *testing.T) {
	for name, test := range badReviews {
		t.Run(name, func(t *testing.T) {
			got, err := review.Parse([]byte(test.body))
			if err == nil || !strings.Contains(err.Error(), test.cause) || got.UID != test.uid || got.Admission != nil {
				t.Errorf("got %+v, %v; want uid %q and %q", got, err, test.uid, test.cause)
			}
			if strings.Contains(test.body, review.V1beta1) != (got.APIVersion == review.V1beta1) {
				t.Errorf("version = %s", got.APIVersion)
			}
		})
	}
}

func TestALongKeyIsNotReadAgainForEachBrace(t *testing.T) {
	allocations := func(braces int) float64 {
		body := []byte(`{"` + strings.Repeat("a", 1000) + `\n":[` + strings.Repeat("{},", braces) + `{}]}`)
		return testing.AllocsPerRun(1, func() { _, _ = review.Parse(body) })
	}
	if few, many := allocations(2), allocations(2000); many > few+100 {
		t.Errorf("%v allocations, against %v with 2 braces", many, few)
	}
}

// FuzzParse holds Parse and Salvage to what a general decoder reads.
func FuzzParse(f *testing.F) {
	for _, test := range goodRequests {
		f.Add([]byte(wrap(test.request)))
	}
	for _, test := range badReviews {
		f.Add([]byte(test.body[:min(len(test.body), 500)]))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := review.Parse(body)
		if err != nil {
			return
		}
		if _, err := proto.Marshal(got.Admission); err != nil {
			t.Error(err)
		}
		if review.CheckObjects(got.Admission) != nil {
			return
		}
		var want struct {
			Request struct {
				UID    string         `json:"uid"`
				Name   string         `json:"name"`
				Object jsontext.Value `json:"object"`
			} `json:"request"`
		}
		if err := json.Unmarshal(body, &want, jsontext.AllowDuplicateNames(true)); err != nil {
			t.Fatalf("Parse accepted what a decoder refuses: %v", err)
		}
		object := strings.TrimPrefix(string(want.Request.Object), "null")
		if got.UID != want.Request.UID || got.Admission.GetName() != want.Request.Name || got.Admission.GetObject().GetJson() != object {
			t.Errorf("got %v, want %v", got, want)
		}
		var salvage review.Salvage
		for i := range body {
			_, _ = salvage.Write(body[i : i+1])
		}
		if found := salvage.Review(); len(got.UID) <= 40 && (found.UID != got.UID || found.APIVersion != got.APIVersion) {
			t.Errorf("salvaged %v from %v", found, got)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	body, err := os.ReadFile("testdata/pod-review.json")
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := review.Parse(body); err != nil {
			b.Fatal(err)
		}
	}
}
