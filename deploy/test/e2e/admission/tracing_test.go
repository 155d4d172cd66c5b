package admission_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
)

func TestOneTraceRunsFromTheAPIServerToTheRule(t *testing.T) {
	gavel := harness.Install(t, useCluster(t), "{apiVersion: gavel.dev/v1, kind: Rule, metadata: {name: pods}, spec: {module: pod-security, settings: {level: baseline}}}")
	endpoint := "--trace-endpoint=http://" + traces.address
	gavel.StartAdapter(harness.Serve(t, "-p", gavel.Policies, endpoint), endpoint)

	const privilegedPod = `{"metadata":{"name":"a"},"spec":{"containers":[{"name":"a","image":"a","securityContext":{"privileged":true}}]}}`
	harness.Await(t, func() error {
		// The API server samples a request of an administrator that says it is sampled.
		create := cluster.Client.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Param("dryRun", "All").
			SetHeader("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01").
			SetHeader("Content-Type", "application/json").Body([]byte(privilegedPod))
		return harness.FailsWith(create.Do(t.Context()).Error(), "denied the request", "pods: ")
	})
	want := []string{"gavel-server", "gavel-adapter", "apiserver"}
	harness.Await(t, func() error {
		if chains := traces.servicesAbove("rule pods"); !slices.ContainsFunc(chains, func(chain []string) bool { return slices.Equal(chain, want) }) {
			return fmt.Errorf("the rule's spans descend from %v, want %v", chains, want)
		}
		return nil
	})
}
