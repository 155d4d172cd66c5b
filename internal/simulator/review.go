package simulator

import (
	"cmp"
	"context"
	"strings"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/json/jsonpatch"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/review"
	"github.com/gavel-policy/gavel/internal/simulator/offlineledger"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// IsReview reports whether a document is meant as an AdmissionReview and not as a manifest. Half of the type
// is enough: taken for a custom resource, a misspelt review would match no rule and be allowed.
func IsReview(document *manifest.Document) bool {
	return strings.EqualFold(document.Kind, review.Kind) || strings.HasPrefix(document.APIVersion, "admission.k8s.io/")
}

// Review judges an AdmissionReview exactly as it stands. Its object counts against quotas and unique values,
// but does not become part of the cluster.
func (j *Judge) Review(ctx context.Context, document *manifest.Document, phase gavelv1.Phase) (*Outcome, error) {
	parsed, err := review.Parse(document.JSON)
	if err != nil {
		return nil, located(document, err)
	}
	admission := parsed.Admission
	subject := cmp.Or(admission.GetObject().GetJson(), admission.GetOldObject().GetJson())
	var root jsondoc.Value
	if object, err := jsondoc.Parse(subject); err == nil {
		root = object.Root()
	}
	kind := admission.GetTarget().GetKind()
	outcome := Outcome{
		Document:   document,
		APIVersion: cmp.Or(kind.GetApiVersion(), root.Member("apiVersion").Text()),
		Kind:       cmp.Or(kind.GetKind(), root.Member("kind").Text()),
		Namespace:  cmp.Or(admission.GetNamespace(), root.Get("metadata", "namespace").Text()),
		Name:       cmp.Or(admission.GetName(), root.Get("metadata", "name").Text(), root.Get("metadata", "generateName").Text()),
	}
	if outcome.NotJudged = j.whyExcluded(outcome.Namespace); isNamespace(outcome.APIVersion, outcome.Kind) {
		outcome.Namespace, outcome.NotJudged = "", j.whyExcluded(outcome.Name)
	}
	run := j.begin(outcome, outcome.Namespace)
	own := &admitted{verdict: gavelv1.Verdict_VERDICT_ALLOW, received: []byte(admission.GetObject().GetJson()), validated: true}
	if outcome.NotJudged == "" {
		if err := run.decide(ctx, own, run.request(admission, phase), offlineledger.Terms{Copies: 1}); err != nil {
			return nil, err
		}
	}
	if own.mutated, err = jsonpatch.Patched(own.received, own.last.Decision.GetJsonPatch()); err != nil {
		return nil, located(document, err)
	}
	run.take(own)
	return run.finish(admission), nil
}
