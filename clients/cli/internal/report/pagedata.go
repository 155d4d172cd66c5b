package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

const (
	// noNamespace cannot be the name of a namespace.
	noNamespace = "(cluster)"
	// longestText is in bytes. A message may quote a whole object.
	longestText = 4000
	pageTime    = "2006-01-02 15:04 UTC"
)

const (
	markAffects = 1 << iota
	markNotJudged
)

// pageData is what page/audit.js reads. Findings repeat most of their words, so each text is there once.
type pageData struct {
	Texts []string `json:"texts"`
	// Each of Workloads is a namespace, kind, name and doubt, as places in Texts.
	Workloads [][4]int `json:"workloads"`
	// Each of Findings is a place in Workloads, a sum of the marks, and then these as places in
	// Texts: severity, rule, code, field, message, remarks, exception, excuse and help link.
	Findings   [][11]int       `json:"findings"`
	Rules      []pageRule      `json:"rules"`
	Exceptions []pageException `json:"exceptions"`
	Incomplete bool            `json:"incomplete"`
	InBaseline int             `json:"inBaseline"`

	places map[string]int
}

type pageRule struct {
	Name       string `json:"name"`
	Findings   int    `json:"findings"`
	NotAudited bool   `json:"notAudited,omitzero"`
}

type pageException struct {
	Name      string   `json:"name"`
	Rules     []string `json:"rules"`
	Owner     string   `json:"owner"`
	Expires   string   `json:"expires"`
	Expiry    Expiry   `json:"expiry"`
	Workloads int      `json:"workloads"`
	Use       Use      `json:"use"`
	Detail    string   `json:"detail"`
}

func (r *Report) pageData() *pageData {
	d := &pageData{
		Workloads: [][4]int{}, Findings: [][11]int{}, Rules: []pageRule{}, Exceptions: []pageException{},
		Incomplete: r.Summary.Incomplete, InBaseline: r.InBaseline, places: map[string]int{},
	}
	for i := range r.Results {
		result := &r.Results[i]
		d.Workloads = append(d.Workloads, [4]int{d.place(cmp.Or(result.Namespace, noNamespace)), d.place(result.Kind), d.place(result.Name), d.place(result.doubt())})
		for j := range result.Findings {
			d.addFinding(i, &result.Findings[j])
		}
	}
	for _, rule := range r.Summary.Rules {
		d.Rules = append(d.Rules, pageRule{pageText(rule.Rule), rule.Findings, rule.NotAudited})
	}
	for _, exception := range r.Summary.Exceptions {
		shown := pageException{
			Name: pageText(exception.Name), Rules: []string{}, Owner: pageText(exception.Owner), Expiry: exception.Expiry,
			Workloads: exception.Workloads, Use: exception.Use, Detail: pageText(exception.Detail),
		}
		for _, rule := range exception.Rules {
			shown.Rules = append(shown.Rules, pageText(rule))
		}
		if !exception.Expires.IsZero() {
			shown.Expires = exception.Expires.Format(pageTime)
		}
		d.Exceptions = append(d.Exceptions, shown)
	}
	return d
}

func (d *pageData) addFinding(workload int, f *Finding) {
	marks := 0
	if f.affects() {
		marks += markAffects
	}
	if f.couldNotJudge() {
		marks += markNotJudged
	}
	// The page words an excuse itself.
	unexcused := *f
	unexcused.Excuse, unexcused.Exception = "", ""
	help := webLink(f.HelpURL)
	if pageText(help) != help {
		help = ""
	}
	d.Findings = append(d.Findings, [11]int{
		workload, marks, d.place(string(f.Severity())), d.place(f.Rule), d.place(f.Code), d.place(f.Field), d.place(f.Message),
		d.place(unexcused.Remarks()), d.place(f.Exception), d.place(strings.ReplaceAll(f.Excuse, "-", " ")), d.place(help),
	})
}

func (d *pageData) place(text string) int {
	place, known := d.places[text]
	if !known {
		place = len(d.Texts)
		d.places[text], d.Texts = place, append(d.Texts, pageText(text))
	}
	return place
}

// doubt says why a result is not clean, where no finding does.
func (r *Result) doubt() string {
	if r.NotJudged == "" && r.Verdict == Unknown && VerdictFrom(r.Findings) != Unknown {
		return "a fact was not supplied"
	}
	return r.NotJudged
}

func pageText(text string) string {
	if len(text) <= longestText {
		return plaintext.Line(text)
	}
	kept := strings.ToValidUTF8(text[:longestText], "")
	return fmt.Sprintf("%s… (cut: -o json has all %d bytes)", plaintext.Line(kept), len(text))
}
