package simulator

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/cli/internal/objectdiff"
	"github.com/gavel-policy/gavel/clients/cli/internal/report"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Identity is what makes two manifests the same object in a cluster.
type Identity struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// Identify returns where a manifest would be stored.
func (j *Judge) Identify(document *manifest.Document) (Identity, error) {
	of, err := j.cluster.typeOf(document)
	if err != nil {
		return Identity{}, err
	}
	return Identity{schema.FromAPIVersionAndKind(document.APIVersion, document.Kind).GroupKind(), j.namespaceOf(document, of), document.Name}, nil
}

func (j *Judge) namespaceOf(document *manifest.Document, of *objectType) string {
	if of.hasResource() && !of.resource.Namespaced {
		return ""
	}
	return cmp.Or(document.Namespace, j.options.Namespace, metav1.NamespaceDefault)
}

// receive returns a manifest as the API server has it before admission.
func (j *Judge) receive(document *manifest.Document, of *objectType) (*unstructured.Unstructured, error) {
	if document == nil {
		return nil, nil
	}
	object, err := decode(document, of)
	if err == nil && of.hasResource() {
		object.SetNamespace(j.namespaceOf(document, of))
	}
	return object, err
}

// Defaulted returns a manifest as mutating rules would first see it, in an update of old unless that is nil.
func (j *Judge) Defaulted(document, old *manifest.Document) ([]byte, error) {
	w, err := j.prepare(document, old)
	if err != nil {
		return nil, err
	}
	return encode(w.object), nil
}

// write is a create, an update or a delete, by which of its objects are there.
type write struct {
	of             *objectType
	namespace      string
	object, stored *unstructured.Unstructured
}

func (j *Judge) prepare(document, old *manifest.Document) (*write, error) {
	subject := cmp.Or(document, old)
	if document != nil && old != nil && (old.APIVersion != document.APIVersion || old.Kind != document.Kind) {
		return nil, located(document, fmt.Errorf("the old object is a %s %s, and only a cluster can convert it", old.APIVersion, old.Kind))
	}
	of, err := j.cluster.typeOf(subject)
	if err != nil {
		return nil, err
	}
	w := &write{of: of, namespace: j.namespaceOf(subject, of)}
	if w.object, err = j.receive(document, of); err != nil {
		return nil, err
	}
	if w.stored, err = j.receive(old, of); err != nil {
		return nil, err
	}
	if w.object != nil {
		inherit(w.object, w.stored)
	}
	return w, nil
}

// Write judges the creation of a manifest, the update of old to it, or with no manifest the deletion of old.
func (j *Judge) Write(ctx context.Context, document, old *manifest.Document) (Outcome, error) {
	w, err := j.prepare(document, old)
	if err != nil {
		return Outcome{}, err
	}
	source, subject := cmp.Or(document, old), cmp.Or(w.object, w.stored)
	run := j.begin(source, report.Result{
		APIVersion: source.APIVersion, Kind: source.Kind, Namespace: subject.GetNamespace(), Name: cmp.Or(source.Name, subject.GetGenerateName()),
	})

	admission := w.admission(j.options.User)
	received := []byte(admission.GetObject().GetJson())
	decision, err := run.decide(ctx, admission, gavelv1.Phase_PHASE_MUTATE)
	if err != nil {
		return Outcome{}, err
	}
	mutated, err := w.mutate(received, decision)
	if err != nil {
		return Outcome{}, located(source, err)
	}
	if !decision.GetAllowed() {
		return run.finish(received, mutated), nil
	}

	j.serial++
	if err := w.finish(j.options, j.serial); err != nil {
		return Outcome{}, located(source, err)
	}
	if decision, err = run.decide(ctx, w.admission(j.options.User), gavelv1.Phase_PHASE_VALIDATE); err != nil {
		return Outcome{}, err
	}
	// The labels that rules gave a Namespace decide what may be written into it.
	if decision.GetAllowed() && document != nil && document.Name != "" && isNamespace(document.APIVersion, document.Kind) {
		err = located(source, j.cluster.objects.Add(mutated))
	}
	return run.finish(received, mutated), err
}

// mutate applies a decision's patch, and then defaults to whatever that added.
func (w *write) mutate(received []byte, decision *gavelv1.Decision) ([]byte, error) {
	if decision.GetJsonPatch() == "" {
		return received, nil
	}
	patched, err := objectdiff.Apply(received, decision.GetJsonPatch())
	if err != nil {
		return nil, err
	}
	namespace := w.object.GetNamespace()
	if w.object, err = decodeJSON(patched, w.of); err != nil {
		return nil, fmt.Errorf("after mutation: %w", err)
	}
	if moved := w.object.GetNamespace(); namespace != "" && moved != "" && moved != namespace {
		return nil, fmt.Errorf("a rule moves it to namespace %q, which the API server refuses", moved)
	}
	w.object.SetNamespace(namespace)
	return encode(w.object), nil
}

func (w *write) finish(options Options, serial int) error {
	if w.stored == nil {
		w.of.finishCreate(w.object, options.Now, serial)
		return nil
	}
	w.of.fillStored(w.stored, options.Now, serial)
	if w.object == nil {
		return nil
	}
	return w.of.finishUpdate(w.object, w.stored)
}

func (w *write) admission(user *gavelv1.User) *gavelv1.Admission {
	request := admissions.Write{Namespace: w.namespace, Name: cmp.Or(w.object, w.stored).GetName(), User: user}
	if resource := w.of.resource; w.of.hasResource() {
		request.Resource, request.Kind = schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Name}, resource.Kind
	}
	if w.stored != nil {
		request.OldObject = string(encode(w.stored))
	}
	if w.object != nil {
		request.Object = string(encode(w.object))
	}
	return request.Admission()
}
