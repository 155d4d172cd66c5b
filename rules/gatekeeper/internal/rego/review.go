package rego

import (
	"cmp"

	"github.com/open-policy-agent/opa/v1/ast"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const namespaceKey = "namespaceObject"

// objectKeys are the members of a review that hold objects.
var objectKeys = [...]string{"object", "oldObject", "options", namespaceKey}

// sharedReview is what the templates share of their work on one request.
type sharedReview struct {
	converter
	// envelope has the members that are not objects. It is nil until a template reads one.
	envelope *rules.Object
}

type reviewKey struct{}

// reviewOf makes the parts of input.review that the program uses. The namespace may be nil.
func (p *Program) reviewOf(request *rules.Request, namespace *rules.Object) (_ *ast.Term, err error) {
	shared := rules.Memo(request, reviewKey{}, func() *sharedReview { return &sharedReview{converter: converter{}} })
	var few [8][2]*ast.Term
	members := few[:0]
	// In a DELETE, object is the old one.
	for i, object := range [...]*rules.Object{cmp.Or(request.Object, request.OldObject), request.OldObject, request.Options, namespace} {
		key := objectKeys[i]
		switch used := p.review.member(key); {
		case used == nil:
		case object == nil && key == namespaceKey:
			members = append(members, ast.Item(ast.InternedTerm(key), ast.ObjectTerm()))
		default:
			members = append(members, ast.Item(ast.InternedTerm(key), shared.convert(rootOf(object), used)))
		}
	}
	if p.review != nil && (p.review.whole || p.review.each != nil || len(p.review.members) > len(members)) {
		if shared.envelope == nil {
			if shared.envelope, err = celenv.Encode(envelopeOf(request)); err != nil {
				return nil, err
			}
		}
		members = shared.appendMembers(members, rootOf(shared.envelope), p.review)
	}
	return ast.ObjectTerm(members...), nil
}

func rootOf(object *rules.Object) jsondoc.Value { return (*jsondoc.Document)(object).Root() }

// envelope is an AdmissionRequest whose objects are hidden.
type envelope struct {
	admissionv1.AdmissionRequest
	Object    struct{} `json:"object,omitzero"`
	OldObject struct{} `json:"oldObject,omitzero"`
	Options   struct{} `json:"options,omitzero"`
}

func envelopeOf(request *rules.Request) *envelope {
	target, requested := request.Target, request.Requested
	review := admissionv1.AdmissionRequest{
		UID: types.UID(request.UID), Operation: request.Operation, Name: request.Name, UserInfo: request.User,
		Kind: metav1.GroupVersionKind(target.Kind), Resource: metav1.GroupVersionResource(target.Resource), SubResource: target.Subresource,
	}
	if !request.IsNamespace() {
		review.Namespace = request.Namespace
	}
	// An API server always sends these, and a test seldom.
	if requested != (rules.Target{}) {
		review.RequestKind, review.RequestResource = new(metav1.GroupVersionKind(requested.Kind)), new(metav1.GroupVersionResource(requested.Resource))
		review.RequestSubResource = requested.Subresource
	}
	if requested != (rules.Target{}) || request.DryRun {
		review.DryRun = &request.DryRun
	}
	return &envelope{AdmissionRequest: review}
}
