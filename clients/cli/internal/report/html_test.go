package report

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gavel-policy/gavel/internal/kube/severity"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	fitsTheScreen = `document.documentElement.scrollWidth <= document.documentElement.clientWidth`
	// focusIsSeen also asks that nothing covers it.
	focusIsSeen = `{
		const focused = document.activeElement, box = focused.getClientRects()[0];
		focused !== document.body && getComputedStyle(focused).outlineStyle !== "none" &&
			focused.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2))
	}`
)

// having counts the workloads with a finding that passes a test, and those findings.
func having(report *Report, test func(*Result, *Finding) bool) (workloads, findings int) {
	for _, result := range report.Results {
		own := slices.DeleteFunc(slices.Clone(result.Findings), func(f Finding) bool { return !test(&result, &f) })
		workloads, findings = workloads+min(len(own), 1), findings+len(own)
	}
	return workloads, findings
}

func TestThePageInChromium(t *testing.T) {
	browser := startBrowser(t)
	report := fleet(2000)
	address, _ := savedPage(t, report)
	listed, _ := having(report, func(*Result, *Finding) bool { return true })
	var last Result
	for _, result := range report.Results {
		if result.Verdict == Deny && len(result.Findings) > 2 {
			last = result
		}
	}
	rule, namespace := last.Findings[0].Rule, last.Namespace
	run := func(name, fragment string, test func(tab)) {
		t.Run(name, func(t *testing.T) {
			b := in(t, browser)
			b.open(address + fragment)
			test(b)
		})
	}
	runOn := func(name string, other *Report, test func(b tab, address string)) {
		t.Run(name, func(t *testing.T) {
			b := in(t, browser)
			address, _ := savedPage(t, other)
			b.open(address)
			test(b, address)
		})
	}

	run("it begins with the summary by rule, as the text counts it", "", func(b tab) {
		var want []string
		for _, rule := range report.Summary.Rules {
			if rule.Findings > 0 && len(want) < 50 {
				want = append(want, strings.Join(rule.row()[:8], " "))
			}
		}
		got := evaluate[[]string](b, `[...document.querySelectorAll("tbody tr:has(.affected)")].map((row) =>
			[row.querySelector("a"), ...row.querySelectorAll("td")].map((e) => e.innerText.trim()).join(" "))`)
		if !slices.Equal(got, want) {
			b.Errorf("got %q\nwant %q", got, want)
		}
		b.says("tbody", "Excused by ", "/migration", "expires 2027-03-06")
		b.says("aside", report.Summary.Rules[0].Rule, "will expire soon, the first on 2027-03-06", "No findings in what could be audited: no-host-network")
		b.choose("rule", "no-host-network")
		b.shows("tbody tr", "no-host-network No findings in what could be audited")
		b.click("#views .exceptions")
		b.says("tbody", "forgotten", "It excused nothing here, but the audit is incomplete.")
	})
	run("a workload is found by name, with its findings together", "#view=workloads", func(b tab) {
		b.shows("#heading", fmt.Sprintf("Workloads 1 to 50 of %d", listed))
		b.holds(fmt.Sprintf(`document.querySelector(".index").textContent.includes(%q)`, last.Name))
		b.do(chromedp.SendKeys(chromedp.CSS("input"), strings.ToUpper(last.Name[len(last.Name)-8:])))
		b.shows("article header", fmt.Sprintf("%s %s in %s Would be denied", last.Kind, last.Name, namespace))
		for _, finding := range last.Findings {
			b.says("article", finding.Rule, finding.Field, finding.Message)
		}
		b.back(`location.hash === "#view=workloads" && document.querySelector("input").value === ""`)

		clean := report.Results[slices.IndexFunc(report.Results, func(r Result) bool { return len(r.Findings) == 0 })]
		b.open(address + "#search=" + clean.Name)
		b.shows(".verdict", "No findings in what could be audited")
	})
	run("the pages hold every finding once", "#view=workloads", func(b tab) {
		b.holds(`{
			let seen = 0, next;
			do seen += document.querySelectorAll(".finding").length; while ((next = document.querySelector("[rel=next]")) && !next.click());
			seen === 2000
		}`)
	})
	run("namespaces have counts, and the most denials come first", "#view=namespaces", func(b tab) {
		names, before := b.texts("tbody th"), len(report.Results)
		denials, counts := b.texts("td[data-label=Deny]"), b.texts("td[data-label=Findings]")
		if len(names) < 30 {
			b.Fatalf("only %q", names)
		}
		for i, name := range names {
			denied, _ := having(report, func(r *Result, f *Finding) bool { return r.Namespace == name && f.Severity() == severity.Deny })
			_, findings := having(report, func(r *Result, _ *Finding) bool { return r.Namespace == name })
			if denials[i] != fmt.Sprint(denied) || counts[i] != fmt.Sprint(findings) || denied > before {
				b.Errorf("%s shows %s and %s after %d, and has %d and %d", name, denials[i], counts[i], before, denied, findings)
			}
			before = denied
		}
	})
	run("Back undoes one filter", "", func(b tab) {
		b.choose("rule", rule)
		byRule := b.texts("#report")
		b.choose("namespace", namespace)
		if slices.Equal(b.texts("#report"), byRule) {
			b.Error("the namespace changed nothing")
		}
		b.back(`document.querySelector("[name=namespace]").value === ""`)
		b.shows("#report", byRule...)
	})
	run("a stale address shows no rows, and says why", "", func(b tab) {
		for fragment, note := range map[string]string{
			"#namespace=gone": "nothing for the namespace gone", "#rule=gone&view=namespaces": "nothing for the rule gone",
			"#namespace=gone&view=rules&page=7": "nothing for the namespace gone", "#namespace=gone&view=exceptions": "nothing for the namespace gone",
			"#rule=no-host-network": "No findings", "#severity=grave": "No findings", "#name=gone": "Nothing matches", "#team=gone": `no filter "team"`,
		} {
			b.holds(fmt.Sprintf(`new Promise((done) => { addEventListener("hashchange", () => done(true)); location.hash = %q })`, fragment))
			b.shows("article, tbody tr")
			b.says("#empty", note)
		}
		b.open(address + "#namespace=gone")
		b.choose("severity", "deny")
		b.shows("article")
		b.holds(`document.querySelector("[name=namespace]").selectedOptions[0].text === "gone (not on this page)"`)
	})
	run("a phone shows whole names, and does not scroll sideways", "", func(b tab) {
		b.do(chromedp.EmulateViewport(390, 800))
		b.says("tbody th", "organisation-wide-standard-for-sidecars-read-only-root-filesystems")
		for _, view := range []string{"namespaces", "exceptions", "workloads", "rules"} {
			b.click("#views ." + view)
			b.holds(fitsTheScreen)
			b.holds(`[...document.querySelectorAll("tbody th, h3")].every((e) => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight + 1)`)
		}
		b.holds(`getComputedStyle(document.querySelector("td.deny"), "::before").content.includes("Deny")`)
	})
	run("outcomes are words and counts, and bars outlast forced colours", "", func(b tab) {
		b.shows("thead th", "Rule", "Affected", "Namespaces", "Deny", "Unknown", "Warn", "Audit", "Excused")
		b.emulate(&emulation.MediaFeature{Name: "forced-colors", Value: "active"})
		b.holds(`{
			const bar = document.querySelector(".bar");
			matchMedia("(forced-colors: active)").matches && bar.offsetWidth > 20 && bar.clientTop > 4 &&
				getComputedStyle(bar).borderTopColor !== getComputedStyle(document.body).backgroundColor
		}`)
		b.emulate(&emulation.MediaFeature{Name: "prefers-color-scheme", Value: "dark"})
		b.holds(`getComputedStyle(document.body).backgroundColor === "rgb(20, 23, 28)"`)
	})
	run("the keyboard's focus stays in sight and in place", "", func(b tab) {
		tabTo := func(selector string, most int, options ...chromedp.KeyOption) {
			b.Helper()
			for range most {
				b.do(chromedp.KeyEvent(kb.Tab, options...))
				if b.holds(focusIsSeen); evaluate[bool](b, fmt.Sprintf(`document.activeElement.matches(%q)`, selector)) {
					return
				}
			}
			b.Fatalf("%s is more than %d stops away", selector, most)
		}
		tabTo("tbody a", 20)
		b.do(chromedp.KeyEvent(kb.Enter))
		b.says("#heading:focus", "orkloads")
		b.holds(focusIsSeen)
		b.back(`document.activeElement.matches("tbody a")`)
		tabTo("#views .workloads", 8, chromedp.KeyModifiers(chromedp.ModifierShift))
		b.do(chromedp.KeyEvent(kb.Enter))
		b.says("#views [aria-current]:focus", "Workloads")
		tabTo("[rel=next]", 1)
		b.do(chromedp.KeyEvent(kb.Enter))
		b.says("#heading:focus", "Workloads 51 to 100")
		b.do(chromedp.Focus(chromedp.CSS(".index summary")))
		tabTo("article:nth-last-of-type(8) a", 60, chromedp.KeyModifiers(chromedp.ModifierShift))
	})
	nothing := &Report{Errors: slices.Repeat([]Notice{{Message: "cannot list pods: forbidden"}}, 5)}
	nothing.Summarize(&gavelv1.DescribeResponse{Interests: []*gavelv1.Interest{{Rule: "images"}}}, nil, Scope{})
	runOn("an audit that listed nothing has no counts", nothing, func(b tab, _ string) {
		b.shows("main", "Nothing could be checked "+strings.Repeat("cannot list pods: forbidden ", 3)+"2 more errors")
	})
	run("a notice says what was not judged", "#namespace="+namespace, func(b tab) {
		unknown, _ := having(report, func(_ *Result, f *Finding) bool { return f.Unknown })
		b.says("#not-judged", "Part of this audit was not judged", fmt.Sprintf(" %d workloads", unknown))
		b.says("#errors", "This audit is incomplete", "cannot list cronjobs.batch")
		b.click("#not-judged a")
		b.says("#heading:focus", fmt.Sprintf(" of %d", unknown))
	})
	run("a reload, or a link and Back, keep the place", "#view=workloads", func(b tab) {
		b.click("[rel=next]")
		b.holds(`scrollTo(0, 6000), scrollY === 6000`)
		const samePlace = `Math.abs(scrollY - 6000) < 2 && document.querySelector("#heading").innerText.startsWith("Workloads 51 to")`
		b.do(chromedp.Reload())
		b.await(samePlace)
		b.holds(`[...document.querySelectorAll("h3 a")].find((a) => a.getBoundingClientRect().top > 0).click(), scrollY < 1000`)
		b.back(samePlace)
		elsewhere, _ := savedPage(b, nothing)
		b.do(chromedp.Navigate(elsewhere))
		b.back(samePlace)
	})
	run("a new filter shows its first results, which are denials", "#view=workloads&page=3", func(b tab) {
		const atTheStart = `{
			const first = document.querySelector("article"), top = first.getBoundingClientRect().top;
			first.matches(".deny") && top > 0 && top < innerHeight && !location.hash.includes("page=")
		}`
		b.click("article:nth-of-type(25) header span a")
		b.holds(atTheStart)
		b.holds(`scrollTo(0, document.body.scrollHeight / 2), scrollY > 800`)
		b.choose("namespace", report.Results[0].Namespace)
		b.holds(atTheStart)
	})
	run("printing gives every row", "#severity=unknown", func(b tab) {
		workloads, findings := having(report, func(_ *Result, f *Finding) bool { return f.Unknown })
		b.holds(`addEventListener("beforeprint", () => window.printed = [document.querySelectorAll(".finding").length, document.querySelector("#heading").innerText].join()), true`)
		if _, err := chromedp.Run(b.ctx, chromedp.PrintToPDF()); err != nil {
			b.Fatal(err)
		}
		b.holds(fmt.Sprintf(`printed === "%d,%d workloads"`, findings, workloads))
		b.shows("#heading", fmt.Sprintf("Workloads 1 to 50 of %d", workloads))
	})
	run("the tiles follow the filters, and say what they count and mean", "#namespace="+namespace, func(b tab) {
		workloads, findings := having(report, func(r *Result, _ *Finding) bool { return r.Namespace == namespace })
		b.says("#counted", fmt.Sprintf("The filters select %d of 2,000 findings, in %s.", findings, Plural(workloads, "workload")))
		for _, level := range severity.Levels {
			count, _ := having(report, func(r *Result, f *Finding) bool { return r.Namespace == namespace && f.Severity() == level })
			b.shows(fmt.Sprintf("#tiles .%s span", level), Plural(count, "workload"))
		}
		b.says("#tiles", "A rule lacked a fact", "A rule only records it", "By an exception")
		b.says(`a[href^="https:"]`, "Help for this rule")
		b.click("#tiles .warn")
		b.shows("#tiles .deny span", "filtered out")
		b.shows(".finding .badge:not(.warn)")
		b.says(".others", "The filters hide")
		b.says(".verdict", "Would be denied, by a hidden finding")
		b.click("#views .namespaces")
		b.shows("td[data-label=Deny]", "–")
	})

	hostile := hostileAudit()
	runOn("no text in an object can break it", hostile, func(b tab, address string) {
		b.do(chromedp.EmulateViewport(390, 800))
		for _, view := range []string{"rules", "namespaces", "exceptions", "workloads"} {
			b.click("#views ." + view)
			b.says("#list", `\x1b[2J\n\u202e\x00]]></td><script>document.title='changed'</script>`, `<!--<script>\ufffd`)
			b.holds(fitsTheScreen)
			b.holds(`!/[\0-\x08\x1b\u202e]/.test(document.body.innerText)`)
		}
		b.says(".message", "… (cut: -o json has all ")
		b.holds(`document.scripts.length === 2 && document.title !== "changed" && performance.getEntriesByType("resource").length === 0`)
		b.holds(`[...document.links].every((a) => a.getAttribute("href").startsWith("#") || a.href === "https://wiki.example.com/images")`)
		b.click("article:last-of-type h3 a")
		b.shows("#heading", "1 workload")
		b.open(address + "#view=constructor&page=-1&__proto__=" + url.QueryEscape("<img src=x>"))
		b.says("#results", "<img src=x>", "no filter")
	})

	known := fleet(600)
	baseline := &Baseline{known: map[baselineKey]bool{}}
	gravest := known.Summary.Rules[0].Rule
	_, left := having(known, func(r *Result, f *Finding) bool {
		baseline.known[baselineKey{r.Key(), f.Key(r.Name)}] = f.Rule == gravest
		return f.Rule == gravest && !f.Unknown
	})
	baseline.SubtractFrom(known)
	runOn("a rule whose findings are in the baseline does not look clean", known, func(b tab, _ string) {
		b.says("#baseline", fmt.Sprintf("leaves out %d findings", left))
		b.choose("rule", gravest)
		b.says("tbody", fmt.Sprintf("%d findings in the baseline", left))
		b.choose("rule", "")
		b.click("#tiles .warn")
		b.says(".verdict", "No new denial")
	})
	ignored := &Report{Results: []Result{{Kind: "Pod", Name: "web", Verdict: Allow, Findings: []Finding{{Rule: "zones", Failed: true, Excuse: "failure-ignored"}}}}}
	runOn("a failure that is ignored does not look clean", ignored, func(b tab, _ string) {
		b.shows("tbody th", "zones Could not judge 1 workload Excused by failurePolicy: Ignore (1)")
		b.click("#not-judged a")
		b.shows(".verdict", "Not fully judged")
	})
	run("without its script it shows the summary", "", func(b tab) {
		b.shows("#without-script")
		if _, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}); err != nil {
			b.Fatal(err)
		}
		b.open(address)
		b.says("#without-script", "does not run the page's script", report.Summary.Rules[0].Rule)
	})
}

// hostileAudit has harmful text in every place that a user can write.
func hostileAudit() *Report {
	text := markup + "<!--<script>\xff" + strings.Repeat("W", 300)
	report := sample()
	report.Cluster, report.Time, report.Warnings = text, auditTime, []Notice{{Message: text}}
	report.Results = append(report.Results, Result{Kind: text, Namespace: text, Name: text, Verdict: Allow, Findings: []Finding{{
		Rule: text, Code: text, Field: text, Message: strings.Repeat(text, 1000), Excuse: "exception", Exception: text, Via: &Dependents{text, text, 2},
	}}})
	report.Summarize(&gavelv1.DescribeResponse{Exceptions: []*gavelv1.ExceptionOutline{outline(text, text, time.Hour)}}, nil, Scope{Selector: text})
	return report
}

// BenchmarkPage opens a small page and a large one in turn, and takes the median time until each is painted.
func BenchmarkPage(b *testing.B) {
	browser := startBrowser(b)
	small, smallSize := savedPage(b, fleet(2000))
	large, largeSize := savedPage(b, fleet(20000))
	for name, fragment := range map[string]string{"rules": "", "workloads": "#view=workloads"} {
		b.Run(name, func(b *testing.B) {
			page, times := in(b, browser), map[string][]float64{}
			for b.Loop() {
				for _, address := range []string{small, large} {
					page.open(address + fragment)
					times[address] = append(times[address], evaluate[float64](page, `new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))`))
					page.holds(`document.querySelectorAll("tbody tr, article").length > 40`)
				}
			}
			median := func(address string) float64 {
				return slices.Sorted(slices.Values(times[address]))[len(times[address])/2]
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(smallSize)/1e6, "MB-2000")
			b.ReportMetric(float64(largeSize)/1e6, "MB-20000")
			b.ReportMetric(median(small), "ms-2000")
			b.ReportMetric(median(large), "ms-20000")
			b.ReportMetric(median(large)/median(small), "load-ratio")
		})
	}
}
