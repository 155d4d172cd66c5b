// Package review reads a Kubernetes AdmissionReview as an Admission, without decoding its objects.
package review

import (
	"cmp"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// The kind and the versions of a review. Both versions have the same fields.
const (
	Kind    = "AdmissionReview"
	V1      = "admission.k8s.io/v1"
	V1beta1 = "admission.k8s.io/v1beta1"
)

// Review is a request to judge, with what its answer must echo.
type Review struct {
	// APIVersion is V1 or V1beta1.
	APIVersion string
	UID        string
	Admission  *gavelv1.Admission
}

// Parse reads a review, and keeps no reference to body. Whether its objects are valid JSON is left
// to the server. With an error, the Review has no Admission but is still enough to address a denial.
func Parse(body []byte) (Review, error) {
	parsed, err := parse(string(body))
	if err != nil {
		var salvage Salvage
		_, _ = salvage.Write(body) // It never fails.
		return salvage.Review(), err
	}
	return parsed, nil
}

// CheckObjects finds the mistakes of syntax that Parse leaves to the server, for when that does not answer.
func CheckObjects(admission *gavelv1.Admission) error {
	for _, object := range []*gavelv1.Object{admission.GetObject(), admission.GetOldObject(), admission.GetOptions()} {
		if object == nil {
			continue
		}
		if err := explain(object.GetJson(), nil); err != nil {
			return fmt.Errorf("in an object: %w", err)
		}
	}
	return nil
}

func parse(text string) (Review, error) {
	e, err := openEnvelope(text)
	if err != nil {
		return Review{}, err
	}
	var r reader
	root := r.expect(jsondoc.Object, e.root, "the review")
	kind, apiVersion := r.text(root.Member("kind"), "kind"), r.text(root.Member("apiVersion"), "apiVersion")
	admission := r.request(r.expect(jsondoc.Object, root.Member("request"), "request"), e)
	return Review{APIVersion: apiVersion, UID: admission.GetUid(), Admission: admission}, cmp.Or(r.err, checkEnvelope(kind, apiVersion, admission))
}

func checkEnvelope(kind, apiVersion string, admission *gavelv1.Admission) error {
	switch {
	case kind != Kind:
		return fmt.Errorf("kind is %.64q, not %s", kind, Kind)
	case apiVersion != V1 && apiVersion != V1beta1:
		return fmt.Errorf("apiVersion is %.64q, not %s or %s", apiVersion, V1, V1beta1)
	case admission == nil:
		return errors.New("the review has no request")
	}
	return nil
}

func (r *reader) request(request jsondoc.Value, e *envelope) *gavelv1.Admission {
	if !request.IsSet() {
		return nil
	}
	admission := admissions.FromRequest(&admissionv1.AdmissionRequest{
		Kind:               r.kind(request.Member("kind"), "request.kind"),
		Resource:           r.resource(request.Member("resource"), "request.resource"),
		SubResource:        r.text(request.Member("subResource"), "request.subResource"),
		RequestKind:        new(r.kind(request.Member("requestKind"), "request.requestKind")),
		RequestResource:    new(r.resource(request.Member("requestResource"), "request.requestResource")),
		RequestSubResource: r.text(request.Member("requestSubResource"), "request.requestSubResource"),
		UID:                types.UID(r.text(request.Member("uid"), "request.uid")),
		Name:               r.text(request.Member("name"), "request.name"),
		Namespace:          r.text(request.Member("namespace"), "request.namespace"),
		Operation:          r.operation(request.Member("operation")),
		UserInfo:           r.user(request.Member("userInfo")),
	})
	// The objects share the review's text. By way of an AdmissionRequest they would be copied twice.
	admission.Object = r.object(request.Member("object"), e.object, "request.object")
	admission.OldObject = r.object(request.Member("oldObject"), e.oldObject, "request.oldObject")
	admission.Options = r.object(request.Member("options"), e.options, "request.options")
	admission.DryRun = r.expect(jsondoc.Bool, request.Member("dryRun"), "request.dryRun").Bool()
	return admission
}

func (r *reader) kind(value jsondoc.Value, field string) metav1.GroupVersionKind {
	value = r.expect(jsondoc.Object, value, field)
	return metav1.GroupVersionKind{
		Group: r.text(value.Member("group"), field), Version: r.text(value.Member("version"), field), Kind: r.text(value.Member("kind"), field),
	}
}

func (r *reader) resource(value jsondoc.Value, field string) metav1.GroupVersionResource {
	value = r.expect(jsondoc.Object, value, field)
	return metav1.GroupVersionResource{
		Group: r.text(value.Member("group"), field), Version: r.text(value.Member("version"), field), Resource: r.text(value.Member("resource"), field),
	}
}

func (r *reader) operation(value jsondoc.Value) admissionv1.Operation {
	operation := admissionv1.Operation(r.text(value, "request.operation"))
	switch operation {
	case "", admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect:
	default:
		r.fail(fmt.Errorf("request.operation is %.64q, not CREATE, UPDATE, DELETE or CONNECT", operation))
	}
	return operation
}

func (r *reader) user(info jsondoc.Value) authenticationv1.UserInfo {
	info = r.expect(jsondoc.Object, info, "request.userInfo")
	user := authenticationv1.UserInfo{
		Username: r.text(info.Member("username"), "request.userInfo.username"),
		UID:      r.text(info.Member("uid"), "request.userInfo.uid"),
		Groups:   r.texts(info.Member("groups"), "request.userInfo.groups"),
	}
	if extra := r.expect(jsondoc.Object, info.Member("extra"), "request.userInfo.extra"); extra.Len() > 0 {
		user.Extra = make(map[string]authenticationv1.ExtraValue, extra.Len())
		for _, values := range extra.Children() {
			user.Extra[values.Key()] = r.texts(values, "request.userInfo.extra")
		}
	}
	return user
}
