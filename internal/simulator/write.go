package simulator

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/unsent"
	"github.com/gavel-policy/gavel/internal/simulator/offlineledger"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// identity is what makes two manifests the same object in a cluster.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (j *Judge) identify(document *manifest.Document) (identity, error) {
	of, err := j.cluster.typeOf(document)
	if err != nil {
		return identity{}, err
	}
	return identity{schema.FromAPIVersionAndKind(document.APIVersion, document.Kind).GroupKind(), j.namespaceOf(document, of), document.Name}, nil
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
	user           *gavelv1.User
	terms          offlineledger.Terms
	// generatedName, when set, is the name that the API server makes of generateName.
	generatedName string
	// unread says why it is not known whether the object is stored.
	unread error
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
	w := &write{of: of, namespace: j.namespaceOf(subject, of), user: j.options.User, terms: offlineledger.Terms{Copies: 1, JoinsState: true}}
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
func (j *Judge) Write(ctx context.Context, document, old *manifest.Document) (*Outcome, error) {
	w, err := j.prepare(document, old)
	if err != nil {
		return nil, err
	}
	return j.judgeWrite(ctx, cmp.Or(document, old), w)
}

// TryCreate judges a manifest as a create, whatever is stored, and leaves the cluster as it was.
func (j *Judge) TryCreate(ctx context.Context, document *manifest.Document) (*Outcome, error) {
	w, err := j.prepare(document, nil)
	if err != nil {
		return nil, err
	}
	w.terms.DryRun = true
	defer func(serial int) { j.serial = serial }(j.serial)
	return j.judgeWrite(ctx, document, w)
}

func (j *Judge) judgeWrite(ctx context.Context, source *manifest.Document, w *write) (*Outcome, error) {
	subject := cmp.Or(w.object, w.stored)
	run := j.begin(Outcome{
		Document: source, APIVersion: source.APIVersion, Kind: source.Kind, Namespace: subject.GetNamespace(),
		Name: cmp.Or(source.Name, subject.GetGenerateName()), NotJudged: j.whyNotSent(w), Resource: w.of.resource.GroupResource(),
	}, w.namespace)
	kind, isWorkload := j.cluster.workloadOf(w)
	// What no rule is about comes out the same, whatever is stored.
	if unread := cmp.Or(w.of.unread, w.unread); unread != nil && run.outcome.NotJudged == "" &&
		(!w.of.hasResource() || j.covers(run.outcome.Resource) || isWorkload && j.options.Pods) {
		run.noteUnread(unread)
		return run.finish(nil), nil
	}
	var candidates sets.Set[string]
	if j.options.Caveats {
		run.outcome.Caveats.Mistakes = j.mistakesIn(source, w.of)
		if isWorkload && !j.options.Pods && j.options.TryChildren {
			candidates = j.rulesOnChildren(kind)
			run.traced = run.traced || len(candidates) > 0
		}
	}

	j.cluster.unread = nil
	own, err := run.admit(ctx, w)
	if err != nil {
		return nil, err
	}
	run.take(own)
	switch {
	case !isWorkload || !own.validated || run.outcome.NotJudged != "":
	case j.options.Pods:
		err = run.judgeChildren(ctx, kind, w, own)
	case len(candidates) > 0:
		err = run.noteRulesOnlyForChildren(ctx, kind, w, candidates)
		j.cluster.unread = nil
	}
	if err != nil {
		return nil, err
	}
	if j.cluster.unread != nil {
		run.noteUnread(j.cluster.unread)
	}
	return run.finish(own.admission), nil
}

// whyNotSent says why a cluster would not ask Gavel about a write, or gives "" if it would.
func (j *Judge) whyNotSent(w *write) string {
	subject, namespace := cmp.Or(w.object, w.stored), w.namespace
	if w.of.is("", "Namespace") {
		namespace = subject.GetName()
	}
	return cmp.Or(unsent.Why(schema.GroupResource{Group: subject.GroupVersionKind().Group, Resource: w.of.resource.Name}), j.whyExcluded(namespace))
}

// admit mutates, finishes and validates a write, and stores its object if that is allowed.
func (r *run) admit(ctx context.Context, w *write) (*admitted, error) {
	result, err := r.mutate(ctx, w)
	isSent := r.outcome.NotJudged == ""
	if err != nil || result.last.Decision != nil && !result.last.Decision.GetAllowed() {
		result.last.Admitted = 0
		return result, err
	}
	if err := r.finishWrite(w); err != nil {
		return nil, err
	}
	if result.validated, result.admission = true, w.admission(); isSent {
		if err := r.decide(ctx, result, r.request(result.admission, gavelv1.Phase_PHASE_VALIDATE), w.terms); err != nil {
			return nil, err
		}
	}
	if !result.isStored() || w.terms.DryRun || w.terms.Copies == 0 || w.object == nil || w.object.GetName() == "" || !r.keeps(w.object.GroupVersionKind()) {
		return result, nil
	}
	stored := w.object.DeepCopy()
	stored.SetResourceVersion(cmp.Or(stored.GetResourceVersion(), "1"))
	return result, r.located(r.cluster.store(stored))
}

// keeps reports whether later writes can tell that an object of a kind was stored. The others are not worth the memory.
func (j *Judge) keeps(kind schema.GroupVersionKind) bool {
	return j.read.Has(kind.GroupKind()) || kind == nodeKind || kind == serviceAccountKind || kind == priorityClassKind
}

func (r *run) mutate(ctx context.Context, w *write) (*admitted, error) {
	if r.runPlugins(w); !r.mutates && !r.options.KeepsObjects {
		return &admitted{verdict: gavelv1.Verdict_VERDICT_ALLOW}, nil
	}
	admission := w.admission()
	result := &admitted{verdict: gavelv1.Verdict_VERDICT_ALLOW, admission: admission, received: []byte(admission.GetObject().GetJson())}
	if r.outcome.NotJudged == "" && r.mutates {
		if err := r.decide(ctx, result, r.request(admission, gavelv1.Phase_PHASE_MUTATE), offlineledger.Terms{Copies: 1, DryRun: true}); err != nil {
			return result, err
		}
	}
	var err error
	result.mutated, err = w.patch(result.received, result.last.Decision)
	return result, r.located(err)
}

// patch applies a decision's patch, and then defaults to whatever that added.
func (w *write) patch(received []byte, decision *gavelv1.Decision) ([]byte, error) {
	if decision.GetJsonPatch() == "" {
		return received, nil
	}
	patched, err := jsonpatch.Patched(received, decision.GetJsonPatch())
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

// finishWrite does what the API server does between mutation and validation.
func (r *run) finishWrite(w *write) error {
	r.serial++
	if w.stored == nil {
		w.object.SetName(cmp.Or(w.object.GetName(), w.generatedName))
		w.of.finishCreate(w.object, r.options.Now, r.serial)
		if w.of.is("", "Pod") {
			return r.located(defaults.FinishPod(r.cluster.release, w.object.Object))
		}
		return nil
	}
	w.of.fillStored(w.stored, r.options.Now, r.serial)
	if w.object == nil {
		return nil
	}
	return r.located(w.of.finishUpdate(w.object, w.stored))
}

func (w *write) admission() *gavelv1.Admission {
	request := admissions.Write{Namespace: w.namespace, Name: cmp.Or(w.object, w.stored).GetName(), User: w.user}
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
