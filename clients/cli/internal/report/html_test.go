package report

import (
	"cmp"
	"context"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
)

func TestThePageWorksInChromium(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a browser")
	}
	report := sample()
	for range 600 {
		report.Results = append(report.Results, Result{Namespace: "many", Findings: []Finding{{Rule: "labels", Actions: []Action{ActionAudit}}}})
	}
	page := written(t, report, FormatHTML)
	site := http.NewServeMux()
	site.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })
	site.Handle("/", http.FileServer(http.Dir("testdata")))
	server := httptest.NewServer(site)
	defer server.Close()

	_, log, _ := strings.Cut(rendered(t, server.URL+"/driver.html"), `<pre id="log">`)
	log, _, _ = strings.Cut(log, "</pre>")
	const all = "labels=600 images=2 zones=1 limits=1"
	want := []string{
		"opened: 1 rows; images=1; #namespace=lab",
		"cleared: 500 rows; " + all + "; ",
		"bars are drawn: true",
		"expanded: 604 rows; " + all + "; ",
		"by rule: 2 rows; images=2; #rule=images",
		"by both: 1 rows; images=1; #rule=images&namespace=shop",
		"by bar: 1 rows; limits=1; #rule=limits",
		"scripts: 1; links: https://wiki.example.com/images",
		"markup is text: true",
		"requests: 0",
	}
	if diff := gocmp.Diff(want, strings.Split(strings.TrimSpace(html.UnescapeString(log)), "\n")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// rendered returns a page's HTML after its scripts have run.
func rendered(t *testing.T, address string) string {
	t.Helper()
	browser, err := exec.LookPath(cmp.Or(os.Getenv("GAVEL_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("this test needs chromium on PATH, or GAVEL_CHROMIUM set to Chromium or Chrome: %v", err)
	}
	// The browser's children may still write here as it ends, which would fail t.TempDir's cleanup.
	profile, err := os.MkdirTemp("", "gavel-chromium")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(profile) }()
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + profile, "--dump-dom",
	}
	// Chromium's sandbox refuses to run as root.
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var output, complaints strings.Builder
	command := exec.CommandContext(ctx, browser, append(flags, address)...)
	command.Stdout, command.Stderr, command.WaitDelay = &output, &complaints, 10*time.Second
	if err := command.Run(); err != nil {
		t.Fatalf("%v:\n%s", err, complaints.String())
	}
	return output.String()
}
