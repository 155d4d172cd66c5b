package policystatus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/leastrole"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// How long an answer is believed. Someone may be about to grant what is missing.
const allowedLifetime, deniedLifetime = 15 * time.Second, 2 * time.Second

// access asks the API server what the adapter may do.
type access struct {
	reviews   authorizationclient.SelfSubjectAccessReviewInterface
	mapper    *informers.Mapper
	namespace string
	answers   *utilcache.Expiring
}

// missing gives, as YAML, the rules that the adapter's role lacks for an object.
func (a *access) missing(ctx context.Context, object *gavelv1.SyncedObject) (string, error) {
	var lacking []string
	check := func(needs *gavelv1.DescribeResponse, plural, namespace string) error {
		for _, rule := range leastrole.Rules(needs, func(schema.GroupKind) string { return plural }, false) {
			allowed, err := a.allows(ctx, rule, namespace)
			if err != nil {
				return err
			}
			if text := ruleText(rule); !allowed && !slices.Contains(lacking, text) {
				lacking = append(lacking, text)
			}
		}
		return nil
	}
	for _, read := range object.GetReads() {
		plural, err := a.pluralOf(ctx, read)
		// A kind that is not served needs no permission yet.
		if factquery.ReasonOf(err) == gavelv1.Unavailable_REASON_KIND_NOT_SERVED {
			continue
		}
		if err == nil {
			err = check(&gavelv1.DescribeResponse{Reads: []*gavelv1.Read{read}}, plural, read.GetNamespace())
		}
		if err != nil {
			return "", err
		}
	}
	var err error
	if len(object.GetInterests()) > 0 {
		err = check(&gavelv1.DescribeResponse{Interests: object.GetInterests()}, "", "")
	}
	return strings.Join(lacking, ", "), err
}

func (a *access) pluralOf(ctx context.Context, read *gavelv1.Read) (string, error) {
	if read.GetSubject() != gavelv1.Read_SUBJECT_UNSPECIFIED {
		return "", nil
	}
	kind := factquery.KindOf(read.GetKind())
	if err, isKnown := a.answers.Get(kind); isKnown {
		return "", err.(error)
	}
	resource, err := a.mapper.ResourceFor(ctx, kind)
	if err != nil {
		a.answers.Set(kind, err, deniedLifetime)
	}
	return resource.Name, err
}

// allows is for a rule of leastrole, which has one group and one resource.
func (a *access) allows(ctx context.Context, rule rbacv1.PolicyRule, namespace string) (bool, error) {
	wanted := authorizationv1.ResourceAttributes{Group: rule.APIGroups[0], Name: cmp.Or(rule.ResourceNames...), Namespace: namespace}
	if wanted.Resource, wanted.Subresource, _ = strings.Cut(rule.Resources[0], "/"); wanted.Group == coordinationv1.GroupName && namespace == "" {
		wanted.Namespace = a.namespace // The ledger's Lease.
	}
	for _, wanted.Verb = range rule.Verbs {
		everywhere := wanted
		everywhere.Namespace = ""
		// One answer then serves every namespace.
		allowed, err := a.ask(ctx, everywhere)
		if err == nil && !allowed && wanted.Namespace != "" {
			allowed, err = a.ask(ctx, wanted)
		}
		if !allowed {
			return false, err
		}
	}
	return true, nil
}

func (a *access) ask(ctx context.Context, wanted authorizationv1.ResourceAttributes) (bool, error) {
	if allowed, isKnown := a.answers.Get(wanted); isKnown {
		return allowed.(bool), nil
	}
	review, err := a.reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &wanted}}, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	lifetime := deniedLifetime
	if review.Status.Allowed {
		lifetime = allowedLifetime
	}
	a.answers.Set(wanted, review.Status.Allowed, lifetime)
	return review.Status.Allowed, nil
}

func ruleText(rule rbacv1.PolicyRule) string {
	names := ""
	if len(rule.ResourceNames) > 0 {
		names = fmt.Sprintf(" resourceNames: %q,", rule.ResourceNames)
	}
	return fmt.Sprintf("{apiGroups: %q, resources: %q,%s verbs: [%s]}", rule.APIGroups, rule.Resources, names, strings.Join(rule.Verbs, ", "))
}
