package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/defaults"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// objectType is how the API server treats the objects of one kind.
type objectType struct {
	// resource has no Name for a kind that no file defines. The engine may still know it from a module.
	resource kinds.Resource
	custom   bool
	// decode reads JSON, and sets the defaults.
	decode func(text []byte) (map[string]any, error)
	// unknownFields is nil for a kind that has no schema.
	unknownFields func(object map[string]any) []*defaults.Error
	// unserved is for a version that its definition has, but has turned off.
	unserved bool
	// unread says why its definition could not be had.
	unread error
}

var builtInType = &objectType{decode: builtInDecoder(kinds.DefaultRelease)}

func builtInDecoder(release kinds.Release) func([]byte) (map[string]any, error) {
	return func(text []byte) (map[string]any, error) { return defaults.Decode(release, text) }
}

// customDecoder takes nil for a kind that has no definition.
func customDecoder(crd *defaults.CRD) func([]byte) (map[string]any, error) {
	return func(text []byte) (object map[string]any, err error) {
		if err = kjson.Unmarshal(text, &object); err == nil && crd != nil {
			err = crd.Apply(object)
		}
		return object, err
	}
}

func (t *objectType) hasResource() bool { return t.resource.Name != "" }

func (t *objectType) hasStatus() bool { return slices.Contains(t.resource.Subresources, "status") }

func (c *Cluster) typeOf(document *manifest.Document) (*objectType, error) {
	kind := schema.FromAPIVersionAndKind(document.APIVersion, document.Kind)
	if known := c.types[kind]; known != nil {
		return known, nil
	}
	if strings.HasPrefix(document.Kind, "ENC[") {
		return nil, &manifest.Error{File: document.File, Line: document.Line, Message: manifest.Encrypted}
	}
	if err := c.typeErrors[kind]; err != nil {
		return nil, located(document, err)
	}
	found, err := c.findType(kind)
	if err != nil {
		c.typeErrors[kind] = err
		return nil, located(document, err)
	}
	c.types[kind] = found
	return found, nil
}

func (c *Cluster) findType(kind schema.GroupVersionKind) (*objectType, error) {
	if kind.Version == "" {
		return nil, errors.New(`apiVersion must be "VERSION" or "GROUP/VERSION"`)
	}
	if resource, builtIn := kinds.ByKind(kind); builtIn {
		return &objectType{resource: resource, decode: builtInDecoder(c.release), unknownFields: defaults.UnknownFields}, nil
	}
	definition, unread := c.definitionOf(kind)
	if definition == nil {
		return c.undefinedType(kind, unread)
	}
	versions, err := kinds.FromCRD(definition)
	if err != nil {
		return nil, err
	}
	version := slices.IndexFunc(versions, func(resource kinds.Resource) bool { return resource.Version == kind.Version })
	if version < 0 {
		return nil, fmt.Errorf("its CustomResourceDefinition has no version %q", kind.Version)
	}
	crd, err := defaults.NewCRD(definition)
	if err != nil {
		return nil, err
	}
	return &objectType{resource: versions[version], custom: true, decode: customDecoder(crd), unknownFields: crd.UnknownFields, unserved: !crd.Serves(kind.GroupVersion().String())}, nil
}

// definitionOf prefers the cluster's CustomResourceDefinition to one among the policies.
func (c *Cluster) definitionOf(kind schema.GroupVersionKind) (_ []byte, unread error) {
	definition := c.policies.definitions[kind.GroupKind()]
	query := &gavelv1.Query{Subject: &gavelv1.Query_Schema{Schema: &gavelv1.Kind{ApiVersion: kind.GroupVersion().String(), Kind: kind.Kind}}}
	fact := c.Peek(query)
	if fact == nil && (definition == nil || c.remote.Discover != nil) {
		fact = c.remote.answer(query, c.remote.waiting(c.remote.ctx))
	}
	if items := fact.GetFound().GetItems(); len(items) > 0 {
		return []byte(admissions.Text(items[0])), nil
	}
	return definition, failureToRead("the CustomResourceDefinition", factquery.ErrorOf(fact))
}

func (c *Cluster) undefinedType(kind schema.GroupVersionKind, unread error) (*objectType, error) {
	undefined := &objectType{custom: true, decode: customDecoder(nil), unread: unread}
	if known, isWorkload := c.workloads.ByKind(kind.GroupKind()); isWorkload {
		undefined.resource = kinds.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: known.Resource, Namespaced: true}
	}
	if err := kinds.Misspelt(kind); err != nil || c.remote == nil || c.remote.Discover == nil {
		return undefined, err
	}
	resource, err := c.remote.Discover(c.remote.ctx, kind)
	if factquery.ReasonOf(err) == gavelv1.Unavailable_REASON_KIND_NOT_SERVED {
		return nil, err
	}
	undefined.resource, undefined.unread = resource, cmp.Or(failureToRead("the API's resources", err), unread)
	return undefined, nil
}

// decode reads a manifest as the API server would, defaults included.
func decode(document *manifest.Document, of *objectType) (*unstructured.Unstructured, error) {
	object, err := decodeJSON(document.JSON, of)
	if err != nil && document.IsEncrypted() {
		err = errors.New(manifest.Encrypted)
	}
	return object, located(document, err)
}

func decodeJSON(text []byte, of *objectType) (*unstructured.Unstructured, error) {
	object, err := of.decode(text)
	return &unstructured.Unstructured{Object: object}, err
}

func encode(object *unstructured.Unstructured) []byte { return manifest.Encode(object.Object) }

// located names the document, and the line, that an error is about.
func located(document *manifest.Document, err error) error {
	if err == nil {
		return nil
	}
	placed := &manifest.Error{File: document.File, Line: document.Line, Message: subjectOf(document) + ": " + err.Error()}
	if mistake, ofField := errors.AsType[*defaults.Error](err); ofField {
		placed.Field, placed.Line = mistake.Field, document.LineOf(mistake.Field)
	}
	return placed
}

func subjectOf(document *manifest.Document) string {
	if document.Name == "" {
		return document.Kind
	}
	return fmt.Sprintf("%s %q", document.Kind, document.Name)
}
