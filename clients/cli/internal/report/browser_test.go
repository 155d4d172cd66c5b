package report

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	gocmp "github.com/google/go-cmp/cmp"
)

func startBrowser(t testing.TB) context.Context {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs a browser")
	}
	program, err := exec.LookPath(cmp.Or(os.Getenv("GAVEL_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("this test needs chromium on PATH, or GAVEL_CHROMIUM set to Chromium or Chrome: %v", err)
	}
	browser, stop := chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(3*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-smooth-scrolling", true)))
	t.Cleanup(stop)
	if err := chromedp.Do(browser, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	return browser
}

// savedPage returns the address of a report's page, as a file, which is how its readers open it.
func savedPage(t testing.TB, report *Report) (address string, size int) {
	t.Helper()
	var text strings.Builder
	if err := report.writeHTML(&text); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "audit.html")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return (&url.URL{Scheme: "file", Path: path}).String(), text.Len()
}

// tab fails its test on any error.
type tab struct {
	testing.TB
	ctx context.Context
}

// in returns the browser's tab, as wide as a desktop's and with nothing else emulated.
func in(t testing.TB, browser context.Context) tab {
	ctx, cancel := context.WithTimeout(browser, 3*time.Minute)
	t.Cleanup(cancel)
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800))
	b.emulate()
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

func (b tab) open(address string) {
	b.Helper()
	// Else an address that differs only in its fragment would not load.
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(address))
}

func (b tab) emulate(features ...*emulation.MediaFeature) {
	b.Helper()
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.Fatal(err)
	}
}

func evaluate[T any](b tab, script string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		b.Fatalf("%s: %v", script, err)
	}
	return value
}

// texts are what a reader sees of each match, on one line.
func (b tab) texts(selector string) []string {
	b.Helper()
	return evaluate[[]string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText.replace(/\s+/g, " ").trim())`, selector))
}

func (b tab) shows(selector string, want ...string) {
	b.Helper()
	if diff := gocmp.Diff(strings.Join(want, "\n"), strings.Join(b.texts(selector), "\n")); diff != "" {
		b.Errorf("%s (-want +got):\n%s", selector, diff)
	}
}

func (b tab) says(selector string, parts ...string) {
	b.Helper()
	text := strings.Join(b.texts(selector), "\n")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.Errorf("%s lacks %q: %.600s", selector, part, text)
		}
	}
}

func (b tab) holds(condition string) {
	b.Helper()
	if !evaluate[bool](b, condition) {
		b.Errorf("not so: %s", condition)
	}
}

func (b tab) await(condition string) {
	b.Helper()
	// A navigation may end the page that is being asked.
	for end := time.Now().Add(30 * time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if done, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](condition)); done {
			return
		}
	}
	b.Fatalf("never so: %s", condition)
}

func (b tab) click(selector string) {
	b.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b tab) choose(name, value string) {
	b.Helper()
	b.holds(fmt.Sprintf(`{ const s = document.querySelector("select[name=%s]"); s.value = %q; s.dispatchEvent(new Event("change")) }`, name, value))
}

// back takes a condition that holds once the browser is there.
func (b tab) back(condition string) {
	b.Helper()
	b.holds(`setTimeout(() => history.back()) > 0`)
	b.await(condition)
}
