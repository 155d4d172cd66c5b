package rules_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gavel-policy/gavel/rules"
)

// replicaLimit is a whole module. It refuses Deployments with too many replicas.
type replicaLimit struct{}

func (replicaLimit) Name() string { return "replica-limit" }

func (replicaLimit) Compile(source rules.Settings) (*rules.Rule, error) {
	type settings struct {
		Max int64 `json:"max"`
	}
	limit, err := rules.DecodeSettings(source, settings{Max: 10})
	if err != nil {
		return nil, err
	}
	return &rules.Rule{
		Match: rules.Match(rules.Writes("apps", []string{"v1"}, "deployments")),
		Validate: func(_ context.Context, request *rules.Request) (rules.Result, error) {
			if replicas, _ := request.Object.Get("spec", "replicas").Int(); replicas <= limit.Max {
				return rules.Result{}, nil
			}
			return rules.Result{Findings: []rules.Finding{
				{Code: "TooMany", Field: "spec.replicas", Message: fmt.Sprint("must be at most ", limit.Max)},
			}}, nil
		},
	}, nil
}

func Example() {
	rule, err := replicaLimit{}.Compile(rules.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	object, err := rules.ParseObject(`{"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 50}}`)
	if err != nil {
		log.Fatal(err)
	}
	result, err := rule.Validate(context.Background(), &rules.Request{Object: object})
	fmt.Println(result.Findings[0].Field, result.Findings[0].Message, err)
	// Output: spec.replicas must be at most 10 <nil>
}
