package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"

	"github.com/gavel-policy/gavel/internal/kube/severity"
	"github.com/gavel-policy/gavel/internal/text/plaintext"
)

var (
	//go:embed page/page.html
	pageTemplate string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/page.js
	pageScript string
)

// noNamespace cannot be the name of a namespace.
const noNamespace = "(cluster)"

type page struct {
	*Report
	Style         template.CSS
	Script        template.JS
	ContentPolicy string
	Severities    []severity.Level
	Rules         []string
	Namespaces    []string
	Rows          []pageRow
}

type pageRow struct {
	*Finding
	Namespace, Kind, Name string
}

func (r *Report) writeHTML(output io.Writer) error {
	content := page{
		Report: r, Severities: severity.Levels,
		Style: template.CSS(pageStyle), Script: template.JS(pageScript), //nolint:gosec // Both are embedded files.
		// Nothing but the page's own style and script may load or run.
		ContentPolicy: fmt.Sprintf("default-src 'none'; style-src '%s'; script-src '%s'", sourceHash(pageStyle), sourceHash(pageScript)),
	}
	rules, namespaces := map[string]bool{}, map[string]bool{}
	for i := range r.Results {
		result := &r.Results[i]
		for j := range result.Findings {
			row := pageRow{&result.Findings[j], cmp.Or(result.Namespace, noNamespace), result.Kind, result.Name}
			rules[row.Rule], namespaces[row.Namespace] = true, true
			content.Rows = append(content.Rows, row)
		}
	}
	slices.SortStableFunc(content.Rows, func(a, b pageRow) int {
		return slices.Index(severity.Levels, a.Severity()) - slices.Index(severity.Levels, b.Severity())
	})
	content.Rules, content.Namespaces = slices.Sorted(maps.Keys(rules)), slices.Sorted(maps.Keys(namespaces))
	layout, err := template.New("page").Funcs(template.FuncMap{"plain": plaintext.Line, "webLink": webLink}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return layout.Execute(output, content)
}

func sourceHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
