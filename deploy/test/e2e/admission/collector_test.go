package admission_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

type span struct{ service, name, parent string }

// collector keeps the spans that it is sent, by id.
type collector struct {
	collectorv1.UnimplementedTraceServiceServer
	address string
	// configFile has an API server export to the collector, but only the traces that a client begins.
	configFile string
	server     *grpc.Server

	mutex sync.Mutex
	spans map[string]span
}

func startCollector() (*collector, error) {
	listener, err := net.Listen("tcp", harness.AnyPort)
	if err != nil {
		return nil, err
	}
	config, err := os.CreateTemp("", "tracing-*.yaml")
	if err != nil {
		return nil, err
	}
	c := &collector{address: listener.Addr().String(), configFile: config.Name(), server: grpc.NewServer(), spans: map[string]span{}}
	collectorv1.RegisterTraceServiceServer(c.server, c)
	go func() { _ = c.server.Serve(listener) }()
	_, err = fmt.Fprintf(config, "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: TracingConfiguration\nendpoint: %s\n", c.address)
	return c, errors.Join(err, config.Close())
}

func (c *collector) stop() {
	c.server.Stop()
	_ = os.Remove(c.configFile)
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
