// Command generate writes the table of built-in resources from a real API server's discovery.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/format"
	"log"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/kube/testcluster"
)

// everyAPI turns on the alpha and beta APIs too, since a user's cluster may serve them.
var everyAPI = testcluster.Options{APIServerFlags: map[string]string{
	"runtime-config": "api/all=true",
	"feature-gates":  "AllAlpha=true,AllBeta=true",
}}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FILE")
	}
	cluster, err := testcluster.Start(everyAPI)
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(write(os.Args[1], cluster), cluster.Stop()); err != nil {
		log.Fatal(err)
	}
}

func write(path string, cluster *testcluster.Cluster) error {
	server, err := cluster.Client.ServerVersion()
	if err != nil {
		return err
	}
	resources, err := discover(cluster.Config)
	if err != nil {
		return err
	}
	var table bytes.Buffer
	fmt.Fprintf(&table, "// Code generated from the discovery of kube-apiserver %s. DO NOT EDIT.\n\npackage kinds\n\nvar builtIn = []Resource{\n", server.GitVersion)
	for _, r := range resources {
		subresources := "nil"
		if r.Subresources != nil {
			subresources = fmt.Sprintf("%#v", r.Subresources)
		}
		fmt.Fprintf(&table, "{%q, %q, %q, %q, %t, %s},\n", r.Group, r.Version, r.Kind, r.Name, r.Namespaced, subresources)
	}
	table.WriteString("}\n")
	formatted, err := format.Source(table.Bytes())
	if err != nil {
		return err
	}
	return os.WriteFile(path, formatted, 0o600)
}

func discover(config *rest.Config) ([]kinds.Resource, error) {
	client, err := kubeclient.New(config)
	if err != nil {
		return nil, err
	}
	resources, failed, err := client.Resources(context.Background())
	if err == nil && len(failed) > 0 {
		err = fmt.Errorf("discovery is incomplete: %v", failed)
	}
	slices.SortFunc(resources, func(a, b kinds.Resource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
	return resources, err
}
