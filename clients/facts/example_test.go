package facts_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gavel-policy/gavel/clients/facts"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func ExampleFiles() {
	cluster := facts.NewFiles() // or facts.Load("state/")
	err := cluster.Add([]byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"limits"},"data":{"replicas":"5"}}`))
	if err != nil {
		log.Fatal(err)
	}

	ask := func(apiVersion, kind, name string) *gavelv1.Fact {
		return cluster.Lookup(context.Background(), &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: &gavelv1.ObjectQuery{
			Kind:      &gavelv1.Kind{ApiVersion: apiVersion, Kind: kind},
			Namespace: "default",
			Filter:    &gavelv1.ObjectQuery_Name{Name: name},
		}}})
	}
	fmt.Println(ask("v1", "ConfigMap", "limits").GetFound().GetItems()[0].GetJson())
	fmt.Println(len(ask("v1", "ConfigMap", "other").GetFound().GetItems()))
	fmt.Println(ask("example.com/v1", "Widget", "small").GetUnavailable().GetDetail())
	// Output:
	// {"apiVersion":"v1","data":{"replicas":"5"},"kind":"ConfigMap","metadata":{"name":"limits","namespace":"default"}}
	// 0
	// example.com/v1 Widget is not served
}
