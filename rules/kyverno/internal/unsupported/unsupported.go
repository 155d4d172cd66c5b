// Package unsupported lists what Kyverno does and Gavel does not, each with what to use instead.
package unsupported

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
)

// Feature is one cause of a refusal.
type Feature struct {
	// Name is for counts.
	Name   string
	advice string
}

// The features.
var (
	Network = Feature{"network calls",
		"Gavel makes no network calls; keep the data in a ConfigMap, and read that with resource.Get"}
	Registry = Feature{"registry data",
		"Gavel reads no registry data; test the reference with image(), or leave this policy to Kyverno"}
	GlobalContext = Feature{"global context",
		"Gavel has no GlobalContextEntries; use resource.Get or resource.List, which it caches"}
	Random = Feature{"random values",
		"Gavel has no random values, which could not be replayed; derive the text from the object, as with sha256()"}
	Generating = Feature{"generating",
		"Gavel creates no objects; leave this policy to Kyverno, or use a controller"}
	Deleting = Feature{"deleting",
		"Gavel deletes no objects; leave this policy to Kyverno, or use a CronJob"}
	MutatingOthers = Feature{"mutating existing or other objects",
		"Gavel changes only the object that is being written; take this field out, or leave this policy to Kyverno"}
	ImageVerification = Feature{"image verification",
		"Gavel verifies no signatures or attestations; leave this policy to Kyverno"}
	OlderKinds = Feature{"kyverno.io kinds",
		"Gavel does not run the kinds of kyverno.io; write a ValidatingPolicy, MutatingPolicy or PolicyException of policies.kyverno.io"}
	OtherPayloads = Feature{"other payloads",
		"Gavel judges only Kubernetes' requests; leave JSON, HTTP and Envoy payloads to Kyverno"}
	ComputedResource = Feature{"lookups of a computed resource",
		"Gavel must know at load what a policy reads; write the apiVersion and the resource as literals"}
	UnknownResource = Feature{"lookups of an unknown resource",
		"Gavel must know the resource's kind; put its CustomResourceDefinition among the policy files, or use resource.ToGVR(apiVersion, kind)"}
)

var all = []Feature{
	Network, Registry, GlobalContext, Random, Generating, Deleting, MutatingOthers, ImageVerification, OlderKinds, OtherPayloads,
	ComputedResource, UnknownResource,
}

// Message refuses a kind, a field's value or a function.
func (f Feature) Message(subject string) string { return subject + " is not supported: " + f.advice }

// At is Message for a field.
func (f Feature) At(path *field.Path, subject string) *field.Error {
	return strictjson.Mistake(path, f.Message(subject))
}

// In finds the feature that a problem's message refuses.
func In(message string) (_ Feature, found bool) {
	for _, feature := range all {
		if strings.Contains(message, feature.advice) {
			return feature, true
		}
	}
	return Feature{}, false
}
