package simulator

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// Apply judges a manifest as an update if a remote cluster has its object, and otherwise as a create.
func (j *Judge) Apply(ctx context.Context, document *manifest.Document) (*Outcome, error) {
	return j.withStored(ctx, document, func(stored *manifest.Document) (*write, error) { return j.prepare(document, stored) })
}

// Delete judges the deletion of a manifest's object: as a remote cluster has it, or else as it is written.
func (j *Judge) Delete(ctx context.Context, document *manifest.Document) (*Outcome, error) {
	return j.withStored(ctx, document, func(stored *manifest.Document) (*write, error) { return j.prepare(nil, cmp.Or(stored, document)) })
}

func (j *Judge) withStored(ctx context.Context, document *manifest.Document, prepare func(stored *manifest.Document) (*write, error)) (*Outcome, error) {
	of, err := j.cluster.typeOf(document)
	if err != nil {
		return nil, err
	}
	stored, readErr := j.stored(ctx, document, of)
	// A custom kind may be defined by an earlier manifest.
	if factquery.ReasonOf(readErr) == gavelv1.Unavailable_REASON_KIND_NOT_SERVED && !of.custom {
		return nil, located(document, readErr)
	}
	w, err := prepare(stored)
	if err != nil {
		return nil, err
	}
	w.unread = failureToRead("the stored object", readErr)
	return j.judgeWrite(ctx, document, w)
}

func (j *Judge) stored(ctx context.Context, document *manifest.Document, of *objectType) (*manifest.Document, error) {
	remote := j.cluster.remote
	if remote == nil || remote.Stored == nil || document.Name == "" {
		return nil, nil
	}
	resource := of.resource
	if !of.hasResource() {
		kind := schema.FromAPIVersionAndKind(document.APIVersion, document.Kind)
		resource.Group, resource.Version, resource.Kind = kind.Group, kind.Version, kind.Kind
	}
	text, err := remote.Stored(ctx, resource, j.namespaceOf(document, of), document.Name)
	if text == nil {
		return nil, err
	}
	stored := *document
	stored.JSON = text
	return &stored, nil
}

// NamespaceOf returns where a manifest is written, or "" if its kind has no namespaces. After an error, it will not be judged.
func (j *Judge) NamespaceOf(document *manifest.Document) (string, error) {
	key, err := j.identify(document)
	return key.namespace, err
}
