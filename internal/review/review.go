// Package review reads a Kubernetes AdmissionReview as an Admission, without decoding its objects.
package review

import (
	"cmp"
	"errors"
	"fmt"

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

// Parse reads a review, and keeps no reference to body. The objects are checked only for JSON
// syntax. With an error, the Review has no Admission but is still enough to address a denial.
func Parse(body []byte) (Review, error) {
	r := newReader(body)
	defer r.release()
	var (
		kind, apiVersion string
		admission        *gavelv1.Admission
	)
	for name := range r.members("the review") {
		switch string(name) {
		case "kind":
			kind = r.text("kind")
		case "apiVersion":
			apiVersion = r.text("apiVersion")
		case "request":
			admission = readRequest(r)
		default:
			r.skip()
		}
	}
	if err := cmp.Or(r.finish(), checkEnvelope(kind, apiVersion, admission)); err != nil {
		var salvage Salvage
		_, _ = salvage.Write(body) // It never fails.
		return salvage.Review(), err
	}
	return Review{APIVersion: apiVersion, UID: admission.GetUid(), Admission: admission}, nil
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

func readRequest(r *reader) *gavelv1.Admission {
	if r.null() {
		return nil
	}
	admission := new(gavelv1.Admission)
	var target, requested address
	for name := range r.members("request") {
		switch string(name) {
		case "uid":
			admission.Uid = r.text("request.uid")
		case "kind":
			target.kind = readGroupVersion(r, "request.kind", "kind")
		case "resource":
			target.resource = readGroupVersion(r, "request.resource", "resource")
		case "subResource":
			target.subresource = r.text("request.subResource")
		case "requestKind":
			requested.kind = readGroupVersion(r, "request.requestKind", "kind")
		case "requestResource":
			requested.resource = readGroupVersion(r, "request.requestResource", "resource")
		case "requestSubResource":
			requested.subresource = r.text("request.requestSubResource")
		case "name":
			admission.Name = r.text("request.name")
		case "namespace":
			admission.Namespace = r.text("request.namespace")
		case "operation":
			admission.Operation = readOperation(r)
		case "userInfo":
			admission.User = readUser(r)
		case "object":
			admission.Object = r.object("request.object")
		case "oldObject":
			admission.OldObject = r.object("request.oldObject")
		case "options":
			admission.Options = r.object("request.options")
		case "dryRun":
			admission.DryRun = r.boolean("request.dryRun")
		default:
			r.skip()
		}
	}
	admission.Target = target.toTarget()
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

func readGroupVersion(r *reader, field, nameKey string) (read groupVersionName) {
	for name := range r.members(field) {
		switch string(name) {
		case "group":
			read.group = r.text(field)
		case "version":
			read.version = r.text(field)
		case nameKey:
			read.name = r.text(field)
		default:
			r.skip()
		}
	}
	return read
}

var operations = map[string]gavelv1.Operation{
	"":        gavelv1.Operation_OPERATION_UNSPECIFIED,
	"CREATE":  gavelv1.Operation_OPERATION_CREATE,
	"UPDATE":  gavelv1.Operation_OPERATION_UPDATE,
	"DELETE":  gavelv1.Operation_OPERATION_DELETE,
	"CONNECT": gavelv1.Operation_OPERATION_CONNECT,
}

func readOperation(r *reader) gavelv1.Operation {
	name := r.text("request.operation")
	operation, known := operations[name]
	if !known {
		r.fail(fmt.Errorf("request.operation is %.64q, not CREATE, UPDATE, DELETE or CONNECT", name))
	}
	return operation
}

func readUser(r *reader) *gavelv1.User {
	user := new(gavelv1.User)
	for name := range r.members("request.userInfo") {
		switch string(name) {
		case "username":
			user.Name = r.text("request.userInfo.username")
		case "uid":
			user.Uid = r.text("request.userInfo.uid")
		case "groups":
			user.Groups = r.texts("request.userInfo.groups")
		case "extra":
			user.Extra = map[string]*gavelv1.Strings{}
			for key := range r.members("request.userInfo.extra") {
				values := new(gavelv1.Strings)
				user.Extra[string(key)] = values
				values.Values = r.texts("request.userInfo.extra")
			}
		default:
			r.skip()
		}
	}
	return user
}
