package factquery

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
)

// Projection lists the paths to keep of an object, besides its identity. Nil keeps everything but managedFields.
type Projection []fieldpath.Path

// SchemaProjection is what the answer to a schema query keeps of a CustomResourceDefinition.
var SchemaProjection = Projection{{"spec"}}

var (
	everything = Projection{{fieldpath.Wildcard}}
	identity   = Projection{
		{"apiVersion"}, {"kind"},
		{"metadata", "namespace"}, {"metadata", "name"}, {"metadata", "uid"}, {"metadata", "labels"},
		{"metadata", "resourceVersion"}, {"metadata", "generation"},
		{"metadata", "creationTimestamp"}, {"metadata", "deletionTimestamp"},
	}
)

// Keeps reports whether all that lies at the path survives the projection.
func (p Projection) Keeps(path fieldpath.Path) bool {
	leadsTo := func(kept fieldpath.Path) bool {
		return len(kept) <= len(path) && slices.EqualFunc(kept, path[:len(kept)], func(kept, step string) bool {
			return kept == step || kept == fieldpath.Wildcard
		})
	}
	return p == nil || slices.ContainsFunc(p, leadsTo) || slices.ContainsFunc(identity, leadsTo)
}

// Includes reports whether p keeps all that other does.
func (p Projection) Includes(other Projection) bool {
	if other == nil {
		return p == nil
	}
	return !slices.ContainsFunc(other, func(path fieldpath.Path) bool { return !p.Keeps(path) })
}

// Union keeps what either keeps.
func (p Projection) Union(other Projection) Projection {
	if p == nil || other == nil {
		return nil
	}
	return append(slices.Clip(p), other...)
}

// Apply returns what is kept of an object's JSON. It gives the object the apiVersion and kind,
// which the items of an API server's lists lack.
func (p Projection) Apply(apiVersion, kind string, object []byte) (string, error) {
	paths := everything
	if p != nil {
		paths = slices.Concat(p, identity)
	}
	projector := projector{in: jsontext.NewDecoder(bytes.NewBuffer(object))}
	if projector.in.PeekKind() != '{' {
		return "", fmt.Errorf("reading a %s: not a JSON object", kind)
	}
	projector.out = fmt.Appendf(projector.out, `{"apiVersion":%q,"kind":%q`, apiVersion, kind)
	if err := projector.members(paths, topLevel); err != nil {
		return "", fmt.Errorf("reading a %s: %w", kind, err)
	}
	return string(projector.out), nil
}

// Item makes a compact item of what Apply keeps.
func (p Projection) Item(apiVersion, kind string, object []byte) (*Item, error) {
	text, err := p.Apply(apiVersion, kind, object)
	if err != nil {
		return nil, err
	}
	item, err := NewItem(text)
	if errors.Is(err, jsondoc.ErrTooDeep) && (p == nil || len(p) > 0) {
		// One such object must fail only the queries that it could affect, not its whole kind.
		if item, err = (Projection{}).Item(apiVersion, kind, object); err == nil {
			item.tooDeep = true
		}
	}
	return item, err
}

// place tells the two objects that lose members whatever the paths say.
type place int

const (
	elsewhere place = iota
	topLevel
	inMetadata
)

type projector struct {
	in  *jsontext.Decoder
	out []byte
}

// members copies an object, but for its opening brace.
func (p *projector) members(paths Projection, at place) error {
	if _, err := p.in.ReadToken(); err != nil {
		return err
	}
	for p.in.PeekKind() != '}' {
		token, err := p.in.ReadToken()
		if err != nil {
			return err
		}
		if err := p.member(token.String(), paths, at); err != nil {
			return err
		}
	}
	return p.close('}')
}

func (p *projector) member(key string, paths Projection, at place) (err error) {
	rest := paths.below(func(step string) bool { return step == key || step == fieldpath.Wildcard })
	if len(rest) == 0 || at == topLevel && (key == "apiVersion" || key == "kind") || at == inMetadata && key == "managedFields" {
		return p.in.SkipValue()
	}
	p.separate()
	if p.out, err = jsontext.AppendQuote(p.out, key); err != nil {
		return err
	}
	p.out = append(p.out, ':')
	if at != topLevel || key != "metadata" {
		return p.value(rest, elsewhere)
	}
	if rest.ends() {
		rest = everything
	}
	return p.value(rest, inMetadata)
}

func (p *projector) value(paths Projection, at place) error {
	switch kind := p.in.PeekKind(); {
	case kind == '{' && !paths.ends():
		p.out = append(p.out, '{')
		return p.members(paths, at)
	case kind == '[' && !paths.ends():
		// Every item is kept, so that positions hold.
		return p.items(paths.below(func(string) bool { return true }))
	}
	raw, err := p.in.ReadValue()
	p.out = append(p.out, raw...)
	return err
}

func (p *projector) items(paths Projection) error {
	if _, err := p.in.ReadToken(); err != nil {
		return err
	}
	p.out = append(p.out, '[')
	for p.in.PeekKind() != ']' {
		p.separate()
		if err := p.value(paths, elsewhere); err != nil {
			return err
		}
	}
	return p.close(']')
}

func (p *projector) separate() {
	if last := p.out[len(p.out)-1]; last != '{' && last != '[' {
		p.out = append(p.out, ',')
	}
}

func (p *projector) close(closer byte) error {
	p.out = append(p.out, closer)
	_, err := p.in.ReadToken()
	return err
}

// below returns the rest of the paths whose first step is taken.
func (p Projection) below(taken func(step string) bool) Projection {
	var rest Projection
	for _, path := range p {
		if taken(path[0]) {
			rest = append(rest, path[1:])
		}
	}
	return rest
}

// ends reports whether a path ends here, so that the whole value is wanted.
func (p Projection) ends() bool {
	return slices.ContainsFunc(p, func(path fieldpath.Path) bool { return len(path) == 0 })
}
