package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"

	"github.com/gavel-policy/gavel/clients/cli/internal/terminal"
)

var (
	//go:embed page/page.html
	pageTemplate string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/audit.js
	auditScript string
	//go:embed page/address.js
	addressScript string
	//go:embed page/views.js
	viewsScript string
	//go:embed page/main.js
	mainScript string
)

// noticesInSight is how many errors show before the rest are unfolded. There may be one for each object.
const noticesInSight = 3

type page struct {
	*Report
	Style         template.CSS
	Script        template.JS
	ContentPolicy string
	Data          *pageData
	// NotJudged counts the workloads that lack some rule's answer.
	NotJudged               int
	FirstErrors, MoreErrors []Notice
	// WithoutScript is for viewers that run none, as some CI systems' do.
	WithoutScript string
}

func (r *Report) writeHTML(output io.Writer) error {
	if r.Summary == nil {
		summarized := *r
		summarized.Summarize(nil, nil, Scope{})
		r = &summarized
	}
	script, first := auditScript+addressScript+viewsScript+mainScript, min(len(r.Errors), noticesInSight)
	content := page{
		Report: r, Data: r.pageData(), FirstErrors: r.Errors[:first], MoreErrors: r.Errors[first:], WithoutScript: r.summaryText(terminal.Palette{}),
		Style: template.CSS(pageStyle), Script: template.JS(script), //nolint:gosec // Both are embedded files.
		// Nothing but the page's own style and script may load or run.
		ContentPolicy: fmt.Sprintf("default-src 'none'; style-src '%s'; script-src '%s'", sourceHash(pageStyle), sourceHash(script)),
	}
	for i := range r.Results {
		if result := &r.Results[i]; result.doubt() != "" || slices.ContainsFunc(result.Findings, func(f Finding) bool { return f.couldNotJudge() }) {
			content.NotJudged++
		}
	}
	layout, err := template.New("page").Funcs(template.FuncMap{"plain": pageText, "plural": Plural}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return layout.Execute(output, content)
}

func sourceHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
