// Crdgen writes the CustomResourceDefinitions of the four kinds of policy, which share most of their schemas.
package main

import (
	_ "embed"
	"log"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

//go:embed policy.yaml.tmpl
var text string

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: crdgen FOLDER")
	}
	crd := template.New("crd")
	template.Must(crd.Funcs(template.FuncMap{
		"lower": strings.ToLower, "hasSuffix": strings.HasSuffix,
		"include": func(name string, spaces int) (string, error) {
			var part strings.Builder
			err := crd.ExecuteTemplate(&part, name, nil)
			return strings.ReplaceAll(strings.TrimRight(part.String(), "\n"), "\n", "\n"+strings.Repeat(" ", spaces)), err
		},
	}).Parse(text))
	for _, resource := range policyapi.Resources {
		var written strings.Builder
		if err := crd.Execute(&written, resource); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(os.Args[1], resource.Name+".yaml"), []byte(written.String()), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
