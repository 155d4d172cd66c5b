package replay

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Workload is what a person would say that a request belongs to.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	// Name ends in * for objects with generated names and no controller.
	Name string `json:"name"`
}

// String is as in "Deployment shop/web".
func (w Workload) String() string {
	return strings.TrimSpace(w.Kind + " " + strings.TrimPrefix(w.Namespace+"/"+w.Name, "/"))
}

// write is a kind of request.
type write struct {
	group, resource, subresource string
	operation                    gavelv1.Operation
}

// subject is what a request is about, also where a direct caller sent nothing but an object.
type subject struct {
	write
	apiVersion, kind, namespace, name string
	workload                          Workload
	object, oldObject                 jsondoc.Value
}

func subjectOf(admission *gavelv1.Admission) *subject {
	target := admission.GetTarget()
	s := &subject{
		write:  write{target.GetGroup(), target.GetResource(), target.GetSubresource(), admission.GetOperation()},
		object: parse(admissions.Text(admission.GetObject())), oldObject: parse(admissions.Text(admission.GetOldObject())),
	}
	either, operation := s.object, gavelv1.Operation_OPERATION_CREATE
	switch {
	case !s.object.IsSet():
		either, operation = s.oldObject, gavelv1.Operation_OPERATION_DELETE
	case s.oldObject.IsSet():
		operation = gavelv1.Operation_OPERATION_UPDATE
	}
	metadata := either.Member("metadata")
	s.operation = cmp.Or(s.operation, operation)
	s.apiVersion = cmp.Or(target.GetKind().GetApiVersion(), either.Member("apiVersion").Text())
	s.kind = cmp.Or(target.GetKind().GetKind(), either.Member("kind").Text(), s.resource)
	s.namespace = cmp.Or(admission.GetNamespace(), metadata.Member("namespace").Text())
	s.name = cmp.Or(admission.GetName(), metadata.Member("name").Text())
	if builtIn, found := kinds.ByKind(schema.FromAPIVersionAndKind(s.apiVersion, s.kind)); found && s.resource == "" {
		s.group, s.resource = builtIn.Group, builtIn.Name
	}
	if s.isNamespace() {
		s.namespace = ""
	}
	s.workload = s.workloadOf(metadata)
	return s
}

// parse gives an absent value for what is not JSON, which the engine then refuses.
func parse(text string) jsondoc.Value {
	if text == "" {
		return jsondoc.Value{}
	}
	document, _ := jsondoc.Parse(text)
	return document.Root()
}

func (s *subject) isNamespace() bool { return s.group == "" && s.resource == "namespaces" }

func (s *subject) workloadOf(metadata jsondoc.Value) Workload {
	for _, owner := range metadata.Member("ownerReferences").Children() {
		if !owner.Member("controller").Bool() {
			continue
		}
		kind, name := owner.Member("kind").Text(), owner.Member("name").Text()
		// A Deployment names its ReplicaSets by the hash that it also puts on their pods.
		hash := metadata.Get("labels", appsv1.DefaultDeploymentUniqueLabelKey).Text()
		if deployment, found := strings.CutSuffix(name, "-"+hash); found && kind == "ReplicaSet" {
			kind, name = "Deployment", deployment
		}
		return Workload{kind, s.namespace, name}
	}
	own := Workload{s.kind, s.namespace, s.name}
	if prefix := metadata.Member("generateName").Text(); prefix != "" {
		own.Name = prefix + "*"
	}
	return own
}
