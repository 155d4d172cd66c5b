package celenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/common/types/ref"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/gavel-policy/gavel/rules"
)

// Access answers CEL's authorizer from access facts.
type Access struct {
	request *rules.Request
	// assumed is the answer to a review that could not be had.
	assumed authorizer.Decision
	err     error
}

// WithAccess calls evaluate, and returns the reason why an access review that it asked for could not be had.
// What evaluate found is then void, since CEL's authorizer turns a failure into "not allowed".
func WithAccess(request *rules.Request, evaluate func(*Access)) error {
	access := &Access{request: request, assumed: authorizer.DecisionNoOpinion}
	evaluate(access)
	if access.err != nil {
		// Going down the other branches too asks for the reviews behind this one in the same round.
		evaluate(&Access{request: request, assumed: authorizer.DecisionAllow})
	}
	return access.err
}

func (a *Access) value(name string) ref.Val {
	attributes := attributesOf(a.request)
	if name == plugincel.AuthorizerVarName {
		return library.NewAuthorizerVal(attributes.GetUserInfo(), a)
	}
	return library.NewResourceAuthorizerVal(attributes.GetUserInfo(), a, attributes)
}

// attributesOf describes what the user addressed, without the objects.
func attributesOf(request *rules.Request) admission.Attributes {
	info := &user.DefaultInfo{Name: request.User.Username, UID: request.User.UID, Groups: request.User.Groups, Extra: map[string][]string{}}
	for key, values := range request.User.Extra {
		info.Extra[key] = values
	}
	target := request.Requested
	return admission.NewAttributesRecord(nil, nil, target.Kind, request.Namespace, request.Name, target.Resource, target.Subresource,
		admission.Operation(request.Operation), nil, request.DryRun, info)
}

// Authorize implements Kubernetes' authorizer.
func (a *Access) Authorize(_ context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	status, err := a.review(reviewOf(attributes))
	if err != nil {
		a.err = cmp.Or(a.err, fmt.Errorf("checking access: %w", err))
		return a.assumed, "", err
	}
	if status.EvaluationError != "" {
		err = errors.New(status.EvaluationError)
	}
	switch {
	case status.Allowed:
		return authorizer.DecisionAllow, status.Reason, err
	case status.Denied:
		return authorizer.DecisionDeny, status.Reason, err
	default:
		return authorizer.DecisionNoOpinion, status.Reason, err
	}
}

func (a *Access) review(spec *authorizationv1.SubjectAccessReviewSpec) (*authorizationv1.SubjectAccessReviewStatus, error) {
	answer, err := a.request.Facts.Lookup(rules.Query{Access: spec})
	if err != nil {
		return nil, err
	}
	if len(answer.Objects) != 1 {
		return nil, fmt.Errorf("the review has %d answers", len(answer.Objects))
	}
	return rules.As[authorizationv1.SubjectAccessReviewStatus](answer.Objects[0])
}

func reviewOf(attributes authorizer.Attributes) *authorizationv1.SubjectAccessReviewSpec {
	who := attributes.GetUser()
	spec := &authorizationv1.SubjectAccessReviewSpec{User: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups()}
	for key, values := range who.GetExtra() {
		if spec.Extra == nil {
			spec.Extra = map[string]authorizationv1.ExtraValue{}
		}
		spec.Extra[key] = values
	}
	if !attributes.IsResourceRequest() {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Path: attributes.GetPath(), Verb: attributes.GetVerb()}
		return spec
	}
	spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Namespace: attributes.GetNamespace(), Verb: attributes.GetVerb(), Name: attributes.GetName(),
		Group: attributes.GetAPIGroup(), Version: attributes.GetAPIVersion(),
		Resource: attributes.GetResource(), Subresource: attributes.GetSubresource(),
	}
	// As in an API server, a selector that does not parse is left out, which only widens the question.
	if requirements, _ := attributes.GetLabelSelector(); len(requirements) > 0 {
		spec.ResourceAttributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{RawSelector: requirements.String()}
	}
	if requirements, _ := attributes.GetFieldSelector(); len(requirements) > 0 {
		spec.ResourceAttributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: fieldSelectorText(requirements)}
	}
	return spec
}

func fieldSelectorText(requirements fields.Requirements) string {
	terms := make([]string, len(requirements))
	for i, requirement := range requirements {
		terms[i] = requirement.Field + string(requirement.Operator) + fields.EscapeValue(requirement.Value)
	}
	return strings.Join(terms, ",")
}
