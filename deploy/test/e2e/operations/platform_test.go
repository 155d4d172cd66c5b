package operations_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

// interpose makes a kubeconfig's calls pass through a handler, which is given the API server as next.
func interpose(t *testing.T, kubeconfig string, handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	t.Helper()
	config, err := clientcmd.LoadFromFile(kubeconfig)
	harness.Must(t, err)
	direct, err := clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
	harness.Must(t, err)
	target, err := url.Parse(direct.Host)
	harness.Must(t, err)
	next := httputil.NewSingleHostReverseProxy(target)
	next.Transport, err = rest.TransportFor(direct)
	harness.Must(t, err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, next) }))
	t.Cleanup(proxy.Close)
	address := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	address.Server, address.CertificateAuthorityData = proxy.URL, nil
	harness.Must(t, clientcmd.WriteToFile(*config, kubeconfig))
}

func forbid(w http.ResponseWriter, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusForbidden)
	_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":403,"reason":"Forbidden","message":"`+message+`"}`)
}

func labellingPolicy(resources string) string {
	return `---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: label}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [` + resources + `], operations: [CREATE]}]
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{metadata: Object.metadata{labels: {"seen": "yes"}}}'}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: label}
spec: {policyName: label}
`
}

func TestARefusedMutatingConfigurationHoldsUpNothingElse(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), podRule+labellingPolicy("pods"))
	var refuseAll atomic.Bool
	interpose(t, gavel.Kubeconfig, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		isWrite := r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/mutatingwebhookconfigurations")
		if isWrite && (refuseAll.Load() || bytes.Contains(body, []byte(`"resources":["*"]`))) {
			forbid(w, "this platform takes no wildcards")
			return
		}
		next.ServeHTTP(w, r)
	})
	first := gavel.StartReplica()
	awaitEnforcement(t)
	gavel.Remove(first.Adapter)
	first.Adapter.Stop()

	// The next replica has a new CA, a new validating rule and a mutating policy that is refused.
	folder, certificate := t.TempDir(), newCertFiles(t)
	certificate.writeTo(t, folder)
	gavel.Policies = harness.Policies(t, podRule+harness.ForbidRule("settings", "configmaps")+labellingPolicy("'*'"))
	adapter := gavel.StartReplica("--cert-dir", folder).Adapter
	harness.Await(t, func() error {
		return harness.FailsWith(harness.TryConfigMap(cluster, "default", harness.Forbidden), "settings: ")
	})
	awaitEnforcement(t) // A pod passes the old mutating webhook first.
	awaitStatus(t, 1, "this platform takes no wildcards")

	t.Cleanup(func() { harness.Must(t, kubectl("", "delete", "events", "--all", "-n", harness.Namespace)) })
	suspendBriefly := func() {
		t.Helper()
		if result := run(t, "breakglass", "--for", "1s", "--reason", "briefly"); result.ExitCode != 0 {
			t.Fatalf("%+v", result)
		}
		harness.Await(t, func() error {
			if len(registered(t).Webhooks[0].MatchConditions) > 0 {
				return errors.New("the validating webhooks are still suspended")
			}
			return nil
		})
		awaitEnforcement(t)
	}
	suspendBriefly()
	awaitMetric(t, adapter, 0, "gavel_breakglass_active")

	// While the mutating webhooks cannot be restored, the gauge says so.
	refuseAll.Store(true)
	suspendBriefly()
	awaitMetric(t, adapter, 1, "gavel_breakglass_active")
	refuseAll.Store(false)
	awaitMetric(t, adapter, 0, "gavel_breakglass_active")
}

// silenceable passes a kubeconfig's connections on. After silence, those that are open stay so, but carry nothing.
func silenceable(t *testing.T, kubeconfig string) (silence func()) {
	t.Helper()
	config, err := clientcmd.LoadFromFile(kubeconfig)
	harness.Must(t, err)
	listener, err := net.Listen("tcp", harness.AnyPort)
	harness.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	address := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	target, err := url.Parse(address.Server)
	harness.Must(t, err)
	address.Server = "https://" + listener.Addr().String()
	harness.Must(t, clientcmd.WriteToFile(*config, kubeconfig))

	var silences atomic.Int32
	pass := func(to, from net.Conn, opened int32) {
		defer to.Close()
		for buffer := make([]byte, 32<<10); ; {
			count, err := from.Read(buffer)
			if silences.Load() != opened {
				<-t.Context().Done()
				return
			}
			if _, _ = to.Write(buffer[:count]); err != nil {
				return
			}
		}
	}
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", target.Host); err == nil {
				go pass(server, caller, silences.Load())
				go pass(caller, server, silences.Load())
			}
		}
	}()
	return func() { silences.Add(1) }
}

const freezePolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: freeze}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  validations: [{expression: "false", messageExpression: "'the freeze is ' + params.data.freeze"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: freeze}
spec: {policyName: freeze, validationActions: [Deny], paramRef: {namespace: default, name: freeze, parameterNotFoundAction: Deny}}
`

func TestASilentConnectionDoesNotKeepACacheStale(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), freezePolicy)
	silence := silenceable(t, gavel.Kubeconfig)
	awaitParam := func(value string) {
		t.Helper()
		harness.Must(t, cluster.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: freeze, namespace: default}, data: {freeze: "+value+"}}"))
		harness.Await(t, func() error { return harness.FailsWith(harness.TryPod(cluster, "default"), "the freeze is "+value) })
	}
	gavel.StartReplica()
	awaitParam("near")
	silence()
	began := time.Now()
	awaitParam("here")
	// The bound is 10 s. This leaves room for a busy machine, and is still far from client-go's own 45 s.
	if stale := time.Since(began); stale > 30*time.Second {
		t.Errorf("the cache was stale for %s", stale)
	} else {
		t.Logf("the cache was stale for %s", stale)
	}
}
