// Command generate writes the table of built-in resources. Its source is the discovery documents that each release of
// Kubernetes records from its own API server, with every alpha and beta API turned on.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"go/format"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
)

// releases are those that --kubernetes-version takes, in order.
var releases = []string{"v1.30.14", "v1.31.14", "v1.32.13", "v1.33.13", "v1.34.3", "v1.35.4", "v1.36.3", "v1.37.2"}

type row struct {
	kinds.Resource
	first, last uint
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FILE")
	}
	var rows []row
	for _, release := range releases {
		resources, err := discover(release)
		if err != nil {
			log.Fatalf("%s: %v", release, err)
		}
		minor := minorOf(release)
		for _, resource := range resources {
			if i := slices.IndexFunc(rows, func(r row) bool { return r.last == minor-1 && reflect.DeepEqual(r.Resource, resource) }); i >= 0 {
				rows[i].last = minor
			} else {
				rows = append(rows, row{resource, minor, minor})
			}
		}
	}
	if err := write(os.Args[1], rows); err != nil {
		log.Fatal(err)
	}
}

func minorOf(release string) uint { return utilversion.MustParse(release).Minor() }

func discover(release string) (resources []kinds.Resource, _ error) {
	download := exec.Command("go", "mod", "download", "-json", "k8s.io/kubernetes@"+release)
	download.Dir = os.TempDir() // Outside the module, so that go.sum stays as it is.
	output, err := download.Output()
	var module struct{ Dir string }
	if err = cmp.Or(err, json.Unmarshal(output, &module)); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	files, err := filepath.Glob(filepath.Join(module.Dir, "api", "discovery", "api*__v*.json"))
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		var list metav1.APIResourceList
		if err = cmp.Or(err, json.Unmarshal(text, &list)); err != nil {
			return nil, err
		}
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		resources = append(resources, kubeclient.ResourcesOf(groupVersion, list.APIResources, nil)...)
	}
	return resources, nil
}

func compareResources(a, b kinds.Resource) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
}

func write(path string, rows []row) error {
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(compareResources(a.Resource, b.Resource), cmp.Compare(b.last, a.last))
	})
	var table bytes.Buffer
	fmt.Fprintf(&table, "// Code generated from the discovery documents of Kubernetes. DO NOT EDIT.\n\npackage kinds\n\n")
	fmt.Fprintf(&table, "const oldest, newest Release = %d, %d\n\nvar builtIn = []row{\n", minorOf(releases[0]), minorOf(releases[len(releases)-1]))
	for _, r := range rows {
		subresources := "nil"
		if r.Subresources != nil {
			subresources = fmt.Sprintf("%#v", r.Subresources)
		}
		fmt.Fprintf(&table, "{Resource{%q, %q, %q, %q, %t, %s}, %d, %d},\n", r.Group, r.Version, r.Kind, r.Name, r.Namespaced, subresources, r.first, r.last)
	}
	table.WriteString("}\n")
	formatted, err := format.Source(table.Bytes())
	if err != nil {
		return err
	}
	return os.WriteFile(path, formatted, 0o600)
}
