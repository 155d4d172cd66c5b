// Package review reads a Kubernetes AdmissionReview as an Admission, without decoding its objects.
package review

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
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

// address is what the request says of one resource.
type address struct {
	kind, resource groupVersionName
	subresource    string
}

type groupVersionName struct{ group, version, name string }

func (r *reader) request(request jsondoc.Value, e *envelope) *gavelv1.Admission {
	if !request.IsSet() {
		return nil
	}
	target := address{
		r.groupVersion(request.Member("kind"), "request.kind", "kind"),
		r.groupVersion(request.Member("resource"), "request.resource", "resource"),
		r.text(request.Member("subResource"), "request.subResource"),
	}
	requested := address{
		r.groupVersion(request.Member("requestKind"), "request.requestKind", "kind"),
		r.groupVersion(request.Member("requestResource"), "request.requestResource", "resource"),
		r.text(request.Member("requestSubResource"), "request.requestSubResource"),
	}
	admission := &gavelv1.Admission{
		Uid:       r.text(request.Member("uid"), "request.uid"),
		Target:    target.toTarget(),
		Name:      r.text(request.Member("name"), "request.name"),
		Namespace: r.text(request.Member("namespace"), "request.namespace"),
		Operation: r.operation(request.Member("operation")),
		User:      r.user(request.Member("userInfo")),
		Object:    r.object(request.Member("object"), e.object, "request.object"),
		OldObject: r.object(request.Member("oldObject"), e.oldObject, "request.oldObject"),
		Options:   r.object(request.Member("options"), e.options, "request.options"),
		DryRun:    r.expect(jsondoc.Bool, request.Member("dryRun"), "request.dryRun").Bool(),
	}
	if requested != target && requested.resource.name != "" {
		admission.Requested = requested.toTarget()
	}
	return admission
}

func (a address) toTarget() *gavelv1.Target {
	if a == (address{}) {
		return nil
	}
	target := &gavelv1.Target{Group: a.resource.group, Version: a.resource.version, Resource: a.resource.name, Subresource: a.subresource}
	if a.kind.name != "" {
		target.Kind = &gavelv1.Kind{ApiVersion: a.kind.version, Kind: a.kind.name}
		if a.kind.group != "" {
			target.Kind.ApiVersion = a.kind.group + "/" + a.kind.version
		}
	}
	return target
}

func (r *reader) groupVersion(value jsondoc.Value, field, nameKey string) groupVersionName {
	value = r.expect(jsondoc.Object, value, field)
	return groupVersionName{r.text(value.Member("group"), field), r.text(value.Member("version"), field), r.text(value.Member(nameKey), field)}
}

var operations = map[string]gavelv1.Operation{
	"":        gavelv1.Operation_OPERATION_UNSPECIFIED,
	"CREATE":  gavelv1.Operation_OPERATION_CREATE,
	"UPDATE":  gavelv1.Operation_OPERATION_UPDATE,
	"DELETE":  gavelv1.Operation_OPERATION_DELETE,
	"CONNECT": gavelv1.Operation_OPERATION_CONNECT,
}

func (r *reader) operation(value jsondoc.Value) gavelv1.Operation {
	name := r.text(value, "request.operation")
	operation, known := operations[name]
	if !known {
		r.fail(fmt.Errorf("request.operation is %.64q, not CREATE, UPDATE, DELETE or CONNECT", name))
	}
	return operation
}

func (r *reader) user(info jsondoc.Value) *gavelv1.User {
	if !r.expect(jsondoc.Object, info, "request.userInfo").IsSet() {
		return nil
	}
	user := &gavelv1.User{
		Name:   r.text(info.Member("username"), "request.userInfo.username"),
		Uid:    r.text(info.Member("uid"), "request.userInfo.uid"),
		Groups: r.texts(info.Member("groups"), "request.userInfo.groups"),
	}
	if extra := r.expect(jsondoc.Object, info.Member("extra"), "request.userInfo.extra"); extra.Len() > 0 {
		user.Extra = make(map[string]*gavelv1.Strings, extra.Len())
		for _, values := range extra.Children() {
			user.Extra[values.Key()] = &gavelv1.Strings{Values: r.texts(values, "request.userInfo.extra")}
		}
	}
	return user
}
