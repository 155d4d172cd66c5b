package rules_test

import (
	"context"
	"fmt"
	"log"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/gavel-policy/gavel/rules"
)

// replicaLimit is a whole module. It refuses Deployments with too many replicas.
type replicaLimit struct{}

func (replicaLimit) Name() string { return "replica-limit" }

func (replicaLimit) Compile(source rules.Settings) (*rules.Rule, error) {
	type settings struct {
		Max int32 `json:"max"`
	}
	limit, err := rules.DecodeSettings(source, settings{Max: 10})
	if err != nil {
		return nil, err
	}
	deployments := registrationv1.RuleWithOperations{
		Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
		Rule:       registrationv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"}},
	}
	return &rules.Rule{
		Match: registrationv1.MatchResources{ResourceRules: []registrationv1.NamedRuleWithOperations{{RuleWithOperations: deployments}}},
		Validate: func(_ context.Context, request *rules.Request) (rules.Result, error) {
			deployment, err := rules.As[appsv1.Deployment](request.Object)
			if err != nil || deployment.Spec.Replicas == nil || *deployment.Spec.Replicas <= limit.Max {
				return rules.Result{}, err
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
