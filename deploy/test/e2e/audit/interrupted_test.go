package audit_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// startHeld starts a run, and returns once its write to a report in the namespace is being held up.
func (f *fixture) startHeld(t *testing.T, namespace string) (_ *harness.Process, release func()) {
	config, err := clientcmd.BuildConfigFromFlags("", f.kubeconfig)
	harness.Must(t, err)
	target, err := url.Parse(config.Host)
	harness.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	harness.Must(t, err)
	held, released := make(chan struct{}), make(chan struct{})
	hold, release := sync.OnceFunc(func() { close(held) }), sync.OnceFunc(func() { close(released) })
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/namespaces/"+namespace+"/") {
			hold()
			select {
			case <-released:
			case <-t.Context().Done():
				return
			}
		}
		proxy.ServeHTTP(response, request)
	}))
	t.Cleanup(server.Close)
	empty := harness.Policies(t, "{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, namespace: "+harness.Namespace+"}}], "+
		"clusters: [{name: c, cluster: {server: '"+server.URL+"'}}]}")
	process := harness.StartProgram(t, harness.Binary(t), f.publishArgs("--unattended", "--kubeconfig", empty)...)
	select {
	case <-held:
	case <-time.After(harness.Timeout):
		t.Fatal("it has written nothing:\n", process.Log())
	}
	return process, release
}

func (f *fixture) testKilled(t *testing.T) {
	f.hold(t, badConfigMap("shop", "a"))
	f.publish(t, 1)
	before := f.recorded(t)
	f.kubectl(t, "", "label configmap a -n shop bad-")
	f.hold(t, badConfigMap("lab", "b"))
	process, _ := f.startHeld(t, "shop")
	harness.Await(t, func() error {
		_, err := f.Kubectl("", "get", "policyreport", "gavel-audit", "-n", "lab")
		return err
	})
	process.Kill()
	f.expect(t, "shop: fail no-bad-label a", "lab: fail no-bad-label b")
	if after := f.recorded(t); after.LastRun != before.LastRun {
		t.Errorf("the killed run counts: %+v", after)
	}
	says(t, f.publish(t, 1), "1 written")
	f.expect(t, "lab: fail no-bad-label b")
}

// The slower run has the older findings, and writes last.
func (f *fixture) testTwoAtOnce(t *testing.T) {
	f.hold(t, badConfigMap("shop", "a"))
	slower, release := f.startHeld(t, "shop")
	f.hold(t, badConfigMap("shop", "b"))
	f.publish(t, 1)
	release()
	if exitCode := slower.Wait(); exitCode != 0 {
		t.Errorf("exit code %d:\n%s", exitCode, slower.Log())
	}
	f.publish(t, 1)
	f.expect(t, "shop: fail no-bad-label a", "shop: fail no-bad-label b")
}
