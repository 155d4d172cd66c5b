package kubeclient

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
)

// serve answers each "path?continue" with a body. A body with "code" is sent as a failure.
func serve(t *testing.T, bodies map[string]string) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, found := bodies[strings.TrimSuffix(r.URL.Path+"?"+r.URL.Query().Get("continue"), "?")]
		if !found {
			body = `{"code":404,"reason":"NotFound"}`
		}
		w.Header().Set("Content-Type", "application/json")
		var code int
		if _, err := fmt.Sscanf(body, `{"code":%d`, &code); err == nil {
			w.WriteHeader(code)
			body = `{"apiVersion":"v1","kind":"Status","status":"Failure",` + body[1:]
		}
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	client, err := New(&rest.Config{Host: server.URL, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestOnlyASnapshotFailsAtAnExpiredToken(t *testing.T) {
	client := serve(t, map[string]string{
		"/api/v1/pods":      `{"metadata":{"continue":"old"},"items":[{"n":9007199254740993},{"n":2}]}`,
		"/api/v1/pods?old":  `{"code":410,"reason":"Expired","metadata":{"continue":"rest"}}`,
		"/api/v1/pods?rest": `{"metadata":{},"items":[{"n":3}]}`,
	})
	for snapshot, want := range map[bool]string{false: `{"n":9007199254740993}{"n":2}{"n":3}`, true: `{"n":9007199254740993}{"n":2} expired`} {
		got, asText := "", func(text []byte) (string, error) { return string(text), nil }
		for page, err := range List(t.Context(), client, kinds.Resource{Version: "v1", Name: "pods"}, ListOptions{Snapshot: snapshot}, asText) {
			if got += strings.Join(page.Items, ""); apierrors.IsResourceExpired(err) {
				got += " expired"
			} else if err != nil {
				t.Error(err)
			}
		}
		if got != want {
			t.Errorf("snapshot %v: got %s, want %s", snapshot, got, want)
		}
	}
}

func TestDiscoveryTellsAbsenceFromFailure(t *testing.T) {
	client := serve(t, map[string]string{
		"/api": `{"versions":[]}`,
		"/apis": `{"groups":[
			{"name":"a.io","versions":[{"groupVersion":"a.io/v2","version":"v2"},{"groupVersion":"a.io/v1","version":"v1"}]},
			{"name":"down.io","versions":[{"groupVersion":"down.io/v1","version":"v1"}]}]}`,
		"/apis/a.io/v2": `{"groupVersion":"a.io/v2","resources":[{"name":"cats","kind":"Cat","verbs":["list"]},{"name":"dogs/walk","kind":"Dog"}]}`,
		"/apis/a.io/v1": `{"groupVersion":"a.io/v1","resources":[{"name":"cats/status","kind":"Cat"},{"name":"cats","kind":"Cat","verbs":["list"]},
			{"name":"dogs","kind":"Dog","namespaced":true}]}`,
		"/apis/down.io/v1": `{"code":503}`,
	})
	const absent, failure = "absent", "failure"
	spell := func(found kinds.Resource, served bool, err error) string {
		if err != nil {
			return failure
		} else if !served {
			return absent
		}
		return found.APIVersion() + " " + found.Name
	}
	for name, want := range map[string]string{"cats.a.io": "a.io/v2 cats", "dogs.a.io": "a.io/v1 dogs", "mice.a.io": absent, "cats.b.io": absent, "cats.down.io": failure} {
		if got := spell(client.ByResource(t.Context(), schema.ParseGroupResource(name))); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	for version, want := range map[string]string{"a.io/v1": "a.io/v1 dogs", "a.io/v2": absent, "a.io/v3": absent, "a.io/..": absent, "down.io/v1": failure} {
		if got := spell(client.ByKind(t.Context(), schema.FromAPIVersionAndKind(version, "Dog"))); got != want {
			t.Errorf("Dog of %s: got %s, want %s", version, got, want)
		}
	}
	listable, failed, err := client.Resources(t.Context(), "list")
	if got := fmt.Sprint(listable); got != "[{a.io v2 Cat cats false []} {a.io v1 Cat cats false [status]}]" || len(failed) != 1 || err != nil {
		t.Errorf("got %s, with the failures %v and %v", got, failed, err)
	}
}

func TestTheClockFollowsTheAPIServers(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
		}))
		defer server.Close()
		clock := &Clock{}
		client, err := New(&rest.Config{Host: server.URL, WrapTransport: clock.Observe})
		if err == nil {
			_, err = client.Get(t.Context(), kinds.Resource{Version: "v1", Name: "nodes"}, "", "a")
		}
		if offset := time.Duration(clock.offset.Load()); err != nil || (offset-skew).Abs() > skew.Abs()/60 {
			t.Errorf("with a skew of %s, got %s and %v", skew, offset, err)
		}
	}
}

func TestAnOIDCAuthProviderSendsItsToken(t *testing.T) {
	token := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(time.Hour).Unix())) + ".c2ln"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) }))
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL, AuthProvider: &clientcmdapi.AuthProviderConfig{
		Name: "oidc", Config: map[string]string{"idp-issuer-url": server.URL, "client-id": "kubectl", "id-token": token},
	}})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := client.Get(t.Context(), kinds.Resource{Version: "v1", Name: "nodes"}, "", "a"); string(got) != "Bearer "+token {
		t.Errorf("got %q, %v", got, err)
	}
}
