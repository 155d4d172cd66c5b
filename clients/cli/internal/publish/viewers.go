package publish

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
)

// commonViewRules are a part of what Kubernetes gives view, for a user who may not ask the cluster.
var commonViewRules = []rbacv1.PolicyRule{
	{Verbs: []string{"list"}, APIGroups: []string{""}, Resources: []string{
		"configmaps", "namespaces", "persistentvolumeclaims", "pods", "replicationcontrollers", "serviceaccounts", "services",
	}},
	{Verbs: []string{"list"}, APIGroups: []string{"apps"}, Resources: []string{"daemonsets", "deployments", "replicasets", "statefulsets"}},
	{Verbs: []string{"list"}, APIGroups: []string{"batch"}, Resources: []string{"cronjobs", "jobs"}},
	{Verbs: []string{"list"}, APIGroups: []string{"networking.k8s.io"}, Resources: []string{"ingresses", "networkpolicies"}},
}

// viewRules includes the roles that view aggregates, which a controller copies into it only later.
func viewRules(ctx context.Context, roles rbacclient.ClusterRoleInterface) ([]rbacv1.PolicyRule, error) {
	view, err := roles.Get(ctx, "view", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the ClusterRole view: %w", err)
	}
	if view.AggregationRule == nil {
		return view.Rules, nil
	}
	rules := view.Rules
	for _, selector := range view.AggregationRule.ClusterRoleSelectors {
		parts, err := roles.List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&selector)})
		if err != nil {
			return nil, fmt.Errorf("listing the parts of the ClusterRole view: %w", err)
		}
		for _, part := range parts.Items {
			rules = append(rules, part.Rules...)
		}
	}
	return rules, nil
}

// viewable gives the kinds that the rules let one list in a namespace and, with no kind, the groups that have any.
func viewable(rules []rbacv1.PolicyRule, served []kinds.Resource) sets.Set[schema.GroupKind] {
	found := sets.New[schema.GroupKind]()
	for _, rule := range rules {
		if len(rule.ResourceNames) > 0 || !resourcerule.Has(rule.Verbs, "list") {
			continue
		}
		for _, group := range rule.APIGroups {
			found.Insert(schema.GroupKind{Group: group})
		}
		for _, resource := range served {
			if resourcerule.Has(rule.APIGroups, resource.Group) && resourcerule.Has(rule.Resources, resource.Name) {
				found.Insert(resource.GroupKind())
			}
		}
	}
	return found
}
