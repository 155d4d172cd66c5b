package install_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gavel-policy/gavel/deploy/test/internal/harness"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// monitoring returns the rule file and the dashboard as the chart renders them.
func monitoring(t *testing.T) (alerts, dashboard string) {
	t.Helper()
	for document, err := range manifest.Read("chart", strings.NewReader(render(t, "--set", "monitoring.alerts=true,monitoring.dashboard=true,audit.enabled=true"))) {
		var object struct {
			Spec json.RawMessage
			Data map[string]string
		}
		harness.Must(t, err, json.Unmarshal(document.JSON, &object))
		if document.Kind == "PrometheusRule" {
			alerts = string(object.Spec)
		} else if document.Name == "gavel-dashboard" {
			dashboard = object.Data["gavel.json"]
		}
	}
	return alerts, dashboard
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	alerts, _ := monitoring(t)
	cases, err := os.ReadFile("testdata/alert-cases.yaml")
	harness.Must(t, err)
	for _, name := range regexp.MustCompile(`"alert":"(\w+)"`).FindAllStringSubmatch(alerts, -1) {
		if strings.Count(string(cases), "alertname: "+name[1]) < 2 {
			t.Errorf("%s needs a case in which it fires, and one in which it does not", name[1])
		}
	}
	promtool := exec.CommandContext(t.Context(), "promtool", "test", "rules", "cases.yaml")
	promtool.Dir = t.TempDir()
	harness.WriteFile(t, filepath.Join(promtool.Dir, "alerts.yaml"), alerts)
	harness.WriteFile(t, filepath.Join(promtool.Dir, "cases.yaml"), string(cases))
	if output, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// startPrometheus scrapes a replica, with the labels that a ServiceMonitor would give it. It returns the address of its API.
func startPrometheus(t *testing.T, replica harness.Replica) string {
	t.Helper()
	const target = "{targets: [%q], labels: {namespace: " + harness.Namespace + ", pod: gavel-0, container: %s}}"
	folder, address := t.TempDir(), fmt.Sprint("127.0.0.1:", freePorts(t, 1)[0])
	harness.WriteFile(t, filepath.Join(folder, "prometheus.yaml"), fmt.Sprintf(
		"scrape_configs: [{job_name: gavel, scrape_interval: 1s, static_configs: ["+target+", "+target+"]}]",
		replica.Server.Address("admin"), "server", replica.Adapter.Address("admin"), "adapter"))
	harness.StartProgram(t, "prometheus", "--config.file", filepath.Join(folder, "prometheus.yaml"), "--storage.tsdb.path", folder, "--web.listen-address", address)
	return address
}

// returnsData takes NaN for none, as a panel does.
func returnsData(prometheus, query string) error {
	response, err := http.PostForm("http://"+prometheus+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	}
	for _, series := range answer.Data.Result {
		if string(series.Value[1]) != `"NaN"` {
			return nil
		}
	}
	return fmt.Errorf("%s returns no data %s", query, answer.Error)
}

func TestTheDashboardAndTheAlertsFindTheirMetrics(t *testing.T) {
	alerts, text := monitoring(t)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Must(t, json.Unmarshal([]byte(text), &dashboard))
	queries := regexp.MustCompile(`gavel_\w+`).FindAllString(alerts+text, -1)
	variables := strings.NewReplacer("$namespace", harness.Namespace, "$__rate_interval", "1m")
	for i, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("panel %d has no query", i)
		}
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}

	cluster := testcluster.New(t, testcluster.Options{CRDPaths: []string{chart + "/crds", "../../node/testdata/reports.yaml"}})
	expiring := fmt.Sprintf("{apiVersion: gavel.dev/v1, kind: Exception, metadata: {name: soon}, spec: {rules: [no-configmaps], expires: %s, "+
		"match: {objectSelector: {matchLabels: {excused: 'true'}}}, owner: a, reason: b}}", time.Now().Add(time.Hour).Format(time.RFC3339))
	policies := strings.Join([]string{releasePolicies, harness.ForbidRule("no-configmaps", "configmaps"), expiring}, "\n---\n")
	installed := harness.Install(t, cluster, policies)
	harness.Must(t, cluster.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: kube-public, labels: {"+harness.Forbidden+": 'true'}}}"))
	if audit := harness.Run(t, "audit", "--publish", "-p", installed.Policies, "--kubeconfig", installed.Kubeconfig); audit.ExitCode != 1 {
		t.Fatalf("got %+v, want a finding", audit)
	}
	prometheus := startPrometheus(t, installed.StartReplica())
	harness.Must(t, cluster.Apply(strings.Replace(quota, `configmaps: "1"`, `configmaps: "10000"`, 1)))
	harness.Await(t, func() error {
		_, err := cluster.Kubectl("{apiVersion: v1, kind: ConfigMap, metadata: {generateName: a, namespace: default}}", "create", "-f", "-")
		errs := []error{err, harness.FailsWith(harness.TryConfigMap(cluster, "default", harness.Forbidden), harness.Forbidden)}
		for _, query := range queries {
			errs = append(errs, returnsData(prometheus, query))
		}
		return errors.Join(errs...)
	})
}
