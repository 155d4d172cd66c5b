// Package tracing_test follows one request from a real API server down to a rule.
package tracing_test

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

type span struct{ service, name, parent string }

// collector keeps the spans that it is sent, by id.
type collector struct {
	collectorv1.UnimplementedTraceServiceServer
	mutex sync.Mutex
	spans map[string]span
}

func (c *collector) Export(_ context.Context, request *collectorv1.ExportTraceServiceRequest) (*collectorv1.ExportTraceServiceResponse, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, batch := range request.GetResourceSpans() {
		var service string
		for _, attribute := range batch.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				service = attribute.GetValue().GetStringValue()
			}
		}
		for _, scope := range batch.GetScopeSpans() {
			for _, sent := range scope.GetSpans() {
				c.spans[string(sent.GetSpanId())] = span{service, sent.GetName(), string(sent.GetParentSpanId())}
			}
		}
	}
	return &collectorv1.ExportTraceServiceResponse{}, nil
}

// servicesAbove lists the services on the way from each span of this name up to its root.
func (c *collector) servicesAbove(name string) (chains [][]string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, at := range c.spans {
		if at.name != name {
			continue
		}
		var services []string
		for known := true; known; at, known = c.spans[at.parent] {
			services = append(services, at.service)
		}
		chains = append(chains, slices.Compact(services))
	}
	return chains
}

func TestOneTraceRunsFromTheAPIServerToTheRule(t *testing.T) {
	listener, err := net.Listen("tcp", harness.AnyPort)
	if err != nil {
		t.Fatal(err)
	}
	traces, receiver := &collector{spans: map[string]span{}}, grpc.NewServer()
	collectorv1.RegisterTraceServiceServer(receiver, traces)
	go func() { _ = receiver.Serve(listener) }()
	t.Cleanup(receiver.Stop)

	configuration := filepath.Join(t.TempDir(), "tracing.yaml")
	harness.WriteFile(t, configuration, fmt.Sprintf(
		"apiVersion: apiserver.config.k8s.io/v1beta1\nkind: TracingConfiguration\nendpoint: %s\nsamplingRatePerMillion: 1000000\n", listener.Addr()))
	cluster := testcluster.New(t, testcluster.Options{APIServerFlags: map[string]string{"tracing-config-file": configuration}})
	gavel := harness.Install(t, cluster, "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: pods}, spec: {module: pod-security, settings: {level: baseline}}}")
	endpoint := "--trace-endpoint=http://" + listener.Addr().String()
	gavel.StartAdapter(harness.Serve(t, "-p", gavel.Policies, endpoint), endpoint)

	testcluster.Eventually(t, harness.Patience, func() error {
		if output, err := cluster.Kubectl("", "run", "a", "--image=a", "--privileged", "--dry-run=server"); err == nil {
			return fmt.Errorf("not yet enforced: %s", output)
		}
		return nil
	})
	want := []string{"gavel-server", "gavel-adapter", "apiserver"}
	testcluster.Eventually(t, harness.Patience, func() error {
		if chains := traces.servicesAbove("rule pods"); !slices.ContainsFunc(chains, func(chain []string) bool { return slices.Equal(chain, want) }) {
			return fmt.Errorf("the rule's spans descend from %v, want %v", chains, want)
		}
		return nil
	})
}
