// Command generate writes the table of built-in resources from a real API server's discovery.
package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"go/format"
	"log"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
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
	if err := errors.Join(write(os.Args[1], cluster.Client.DiscoveryClient), cluster.Stop()); err != nil {
		log.Fatal(err)
	}
}

func write(path string, client *discovery.DiscoveryClient) error {
	server, err := client.ServerVersion()
	if err != nil {
		return err
	}
	resources, err := discover(client)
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

func discover(client *discovery.DiscoveryClient) ([]kinds.Resource, error) {
	_, lists, err := client.ServerGroupsAndResources()
	if err != nil {
		return nil, err
	}
	var resources []kinds.Resource
	for _, list := range lists {
		api, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		subresources := map[string][]string{}
		for _, served := range list.APIResources {
			if parent, name, found := strings.Cut(served.Name, "/"); found {
				subresources[parent] = append(subresources[parent], name)
			}
		}
		for _, served := range list.APIResources {
			if !strings.Contains(served.Name, "/") {
				resources = append(resources, kinds.Resource{
					Group: api.Group, Version: api.Version, Kind: served.Kind, Name: served.Name,
					Namespaced: served.Namespaced, Subresources: slices.Sorted(slices.Values(subresources[served.Name])),
				})
			}
		}
	}
	slices.SortFunc(resources, func(a, b kinds.Resource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
	return resources, nil
}
