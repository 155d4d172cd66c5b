package register

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

const (
	// maxWebhooks bounds a phase's webhooks, each of which costs the API server a match and a
	// connection pool. Past it, selectors are given up.
	maxWebhooks = 24
	// conditionPrefix tells Gavel's match conditions from those that others add.
	conditionPrefix = "match.gavel.dev/"
)

// Endpoint is how the API server calls the adapter, and for what it never does.
type Endpoint struct {
	// Either Service or URL is set. The phase's path is added to it.
	Service            *registrationv1.ServiceReference
	URL                string
	Timeout            time.Duration
	ExcludedNamespaces []string
	// Namespace is Gavel's own, where gavel status sends its probe.
	Namespace string
	// ChecksPolicies has policy objects sent too.
	ChecksPolicies bool
}

// Plan is the webhooks that a policy set needs.
type Plan struct {
	webhooks map[installation.Kind][]registrationv1.MutatingWebhook
	// probe follows the validating webhooks. It is nil if Gavel is never called.
	probe *registrationv1.MutatingWebhook
	// Fingerprint is the same for revisions that need the same webhooks.
	Fingerprint string
}

// NewPlan gives each request of interest to one webhook of each phase, which fails closed exactly
// when one of the rules that match the request does. It calls discover only if versions matter.
func NewPlan(interests []*gavelv1.Interest, endpoint Endpoint, discover func() ([]kinds.Resource, error)) (*Plan, error) {
	served := sync.OnceValues(discover)
	plan := &Plan{webhooks: map[installation.Kind][]registrationv1.MutatingWebhook{}}
	for kind, phase := range map[installation.Kind]gavelv1.Phase{
		installation.Mutating: gavelv1.Phase_PHASE_MUTATE, installation.Validating: gavelv1.Phase_PHASE_VALIDATE,
	} {
		inPhase := slices.DeleteFunc(slices.Clone(interests), func(i *gavelv1.Interest) bool { return i.GetPhase() != phase })
		routes, err := allRoutesFor(inPhase, served)
		if err != nil {
			return nil, err
		}
		// A call runs every rule that matches, whichever webhook made it.
		template := endpoint.template(kind, slices.ContainsFunc(inPhase, (*gavelv1.Interest).GetSideEffects))
		counts := map[bool]int{}
		// The plain names, which users read in denials, go to the routes that take the most requests.
		slices.SortStableFunc(routes, func(a, b route) int { return a.rank() - b.rank() })
		for _, r := range routes {
			counts[r.class.failClosed]++
			plan.webhooks[kind] = append(plan.webhooks[kind], r.webhook(template, counts[r.class.failClosed]))
		}
	}
	if endpoint.ChecksPolicies {
		plan.webhooks[installation.Validating] = append(plan.webhooks[installation.Validating], *endpoint.policyCheck())
	}
	if len(plan.webhooks) > 0 {
		plan.probe = endpoint.probe()
	}
	text, err := json.Marshal(slices.Concat(plan.webhooksOf(installation.Mutating), plan.webhooksOf(installation.Validating)))
	plan.Fingerprint = digest(text)
	return plan, err
}

func (p *Plan) webhooksOf(kind installation.Kind) []registrationv1.MutatingWebhook {
	if kind == installation.Validating && p.probe != nil {
		return append(slices.Clip(p.webhooks[kind]), *p.probe)
	}
	return p.webhooks[kind]
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}

// A route is a class, in some of its namespaces, less what earlier classes take there.
type route struct {
	class      *class
	namespaces selector
	conditions []string
	// isNamespaced marks a route that is there only for NamespacedRules.
	isNamespaced bool
}

func (r route) rank() int {
	switch {
	case r.isNamespaced:
		return 2
	case r.class.versionPinned:
		return 1
	default:
		return 0
	}
}

func allRoutesFor(interests []*gavelv1.Interest, served servedResources) ([]route, error) {
	var cluster, namespaced []*gavelv1.Interest
	for _, interest := range interests {
		if interest.GetNamespace() == "" {
			cluster = append(cluster, interest)
		} else {
			namespaced = append(namespaced, interest)
		}
	}
	routes, classes, err := routesFor(cluster, served)
	if err != nil || len(namespaced) == 0 {
		return routes, err
	}
	return withNamespaced(routes, classes, namespaced, served)
}

func routesFor(interests []*gavelv1.Interest, served servedResources) ([]route, []class, error) {
	for keep := allSelectors; ; keep++ {
		classes, err := classify(interests, keep, served)
		if err != nil {
			return nil, nil, err
		}
		var routes []route
		for i := 0; i < len(classes) && (len(routes) <= maxWebhooks || keep == noSelectors); i++ {
			routes = append(routes, classes[i].routesAfter(classes[:i])...)
		}
		if len(routes) <= maxWebhooks || keep == noSelectors {
			return routes, classes, nil
		}
	}
}

// routesAfter divides the class's namespaces by which earlier classes apply in them, since a match
// condition cannot see a namespace's labels.
func (c *class) routesAfter(earlier []class) []route {
	routes := []route{{class: c, namespaces: c.namespaces, conditions: c.leaveOutExcluded()}}
	for i := range earlier {
		other := &earlier[i]
		if len(c.overlapping(other.rules)) == 0 || len(routes) > maxWebhooks {
			continue
		}
		var divided []route
		for _, whole := range routes {
			outside, inside := whole.namespaces.minus(other.namespaces), whole.namespaces.and(other.namespaces...)
			// Cluster-scoped requests pass the selectors of all the parts, so the first part alone takes them.
			switch {
			case len(outside) == 0:
				divided = append(divided, whole.part(whole.namespaces, c.leaveTo(other, "")...))
			case !inside.possible():
				divided = append(divided, whole.part(whole.namespaces, c.leaveTo(other, isUnselectable)...))
			default:
				divided = append(divided, whole.part(inside, c.leaveTo(other, "")...))
				for _, namespaces := range outside {
					divided = append(divided, whole.part(namespaces, "!"+isUnselectable))
				}
			}
		}
		routes = divided
	}
	return routes
}

func (r route) part(namespaces selector, conditions ...string) route {
	return route{class: r.class, namespaces: namespaces, conditions: slices.Compact(slices.Concat(r.conditions, conditions))}
}

// template has every default spelled out, so that what is read back equals what was written.
func (e Endpoint) template(kind installation.Kind, sideEffects bool) *registrationv1.MutatingWebhook {
	template := &registrationv1.MutatingWebhook{
		Name:                    "validate",
		AdmissionReviewVersions: []string{"v1"},
		FailurePolicy:           new(registrationv1.Fail),
		MatchPolicy:             new(registrationv1.Equivalent),
		SideEffects:             new(registrationv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(e.Timeout / time.Second)),
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []term{{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn,
			Values: slices.Compact(slices.Sorted(slices.Values(e.ExcludedNamespaces))),
		}}},
	}
	if sideEffects {
		template.SideEffects = new(registrationv1.SideEffectClassNoneOnDryRun)
	}
	if kind == installation.Mutating {
		template.Name, template.ReinvocationPolicy = "mutate", new(registrationv1.IfNeededReinvocationPolicy)
	}
	if path := "/" + template.Name; e.Service != nil {
		template.ClientConfig.Service = e.Service.DeepCopy()
		template.ClientConfig.Service.Path = &path
	} else {
		template.ClientConfig.URL = new(strings.TrimSuffix(e.URL, "/") + path)
	}
	return template
}

// probe is called as the other webhooks are. It fails closed, since only then does the API server say why a call failed.
func (e Endpoint) probe() *registrationv1.MutatingWebhook {
	webhook := e.template(installation.Validating, false)
	webhook.Name = installation.ProbeName
	webhook.NamespaceSelector.MatchExpressions = []term{{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{e.Namespace}}}
	webhook.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []term{{Key: installation.ProbeLabel, Operator: metav1.LabelSelectorOpExists}}}
	events := webhookRule{name: "events", versions: "v1", scope: string(registrationv1.NamespacedScope), operations: 1 << gavelv1.Operation_OPERATION_CREATE}
	webhook.Rules = []registrationv1.RuleWithOperations{events.toAPI()}
	return webhook
}

// policyCheck fails open, and takes no DELETE: Gavel's being down must never keep anyone from mending a policy.
func (e Endpoint) policyCheck() *registrationv1.MutatingWebhook {
	webhook := e.template(installation.Validating, false)
	webhook.Name, webhook.FailurePolicy = installation.PolicyWebhookName, new(registrationv1.Ignore)
	webhook.NamespaceSelector, webhook.ObjectSelector = &metav1.LabelSelector{}, &metav1.LabelSelector{}
	for _, resource := range policyapi.Resources {
		writes := webhookRule{
			group: resource.Group, name: resource.Name, versions: resource.Version, scope: wildcard,
			operations: 1<<gavelv1.Operation_OPERATION_CREATE | 1<<gavelv1.Operation_OPERATION_UPDATE,
		}
		webhook.Rules = append(webhook.Rules, writes.toAPI())
	}
	return webhook
}

// webhook is named as in validate.gavel.dev, validate-2.gavel.dev or validate-ignore.gavel.dev.
func (r route) webhook(template *registrationv1.MutatingWebhook, ordinal int) registrationv1.MutatingWebhook {
	webhook := *template.DeepCopy()
	if !r.class.failClosed {
		webhook.Name, webhook.FailurePolicy = webhook.Name+"-ignore", new(registrationv1.Ignore)
	}
	if ordinal > 1 {
		webhook.Name += fmt.Sprint("-", ordinal)
	}
	webhook.Name += ".gavel.dev"
	if r.class.exactVersion {
		webhook.MatchPolicy = new(registrationv1.Exact)
	}
	webhook.NamespaceSelector.MatchExpressions = r.namespaces.and(webhook.NamespaceSelector.MatchExpressions...)
	webhook.ObjectSelector = &metav1.LabelSelector{MatchExpressions: r.class.objects}
	for _, rule := range r.class.rules {
		webhook.Rules = append(webhook.Rules, rule.toAPI())
	}
	for i, expression := range r.conditions {
		webhook.MatchConditions = append(webhook.MatchConditions, registrationv1.MatchCondition{Name: fmt.Sprint(conditionPrefix, i+1), Expression: expression})
	}
	return webhook
}
