// Package celimage lets CEL take image references apart. The names and their meaning are Kyverno's.
package celimage

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/go-containerregistry/pkg/name"
)

// maxLength is past any valid reference. It bounds the time of a call, which counts as one unit of cost.
const maxLength = 1024

var imageType = cel.OpaqueType("Image")

var parsers = []string{"image", "parseImageReference"}

var parts = map[string]func(name.Reference) string{
	"registry":   func(r name.Reference) string { return r.Context().RegistryStr() },
	"repository": func(r name.Reference) string { return r.Context().RepositoryStr() },
	"identifier": name.Reference.Identifier,
	"tag": func(r name.Reference) string {
		tag, _ := r.(name.Tag)
		return tag.TagStr()
	},
	"digest": func(r name.Reference) string {
		digest, _ := r.(name.Digest)
		return digest.DigestStr()
	},
}

// Functions names all that Options declares. Each depends on its arguments alone.
func Functions() []string {
	return slices.Concat(parsers, slices.Sorted(maps.Keys(parts)), []string{"isImage", "containsDigest"})
}

// Options declares the functions.
func Options() []cel.EnvOption {
	options := []cel.EnvOption{
		cel.Function("isImage", cel.Overload("is_image_string", []*cel.Type{cel.StringType}, cel.BoolType, cel.UnaryBinding(func(text ref.Val) ref.Val {
			return types.Bool(!types.IsError(parse(text)))
		}))),
		method("containsDigest", cel.BoolType, func(r name.Reference) ref.Val { return types.Bool(parts["digest"](r) != "") }),
	}
	for _, parser := range parsers {
		options = append(options, cel.Function(parser, cel.Overload(parser+"_string", []*cel.Type{cel.StringType}, imageType, cel.UnaryBinding(parse))))
	}
	for function, part := range parts {
		options = append(options, method(function, cel.StringType, func(r name.Reference) ref.Val { return types.String(part(r)) }))
	}
	return options
}

func method(function string, result *cel.Type, call func(name.Reference) ref.Val) cel.EnvOption {
	return cel.Function(function, cel.MemberOverload("image_"+function, []*cel.Type{imageType}, result, cel.UnaryBinding(func(receiver ref.Val) ref.Val {
		if parsed, isImage := receiver.(image); isImage {
			return call(parsed.reference)
		}
		return types.MaybeNoSuchOverloadErr(receiver)
	})))
}

func parse(argument ref.Val) ref.Val {
	text, isText := argument.(types.String)
	if !isText {
		return types.MaybeNoSuchOverloadErr(argument)
	}
	if len(text) > maxLength {
		return types.NewErr("an image reference has at most %d characters", maxLength)
	}
	reference, err := name.ParseReference(string(text))
	if err != nil {
		return types.WrapErr(err)
	}
	return image{reference}
}

type image struct{ reference name.Reference }

func (image) Type() ref.Type { return imageType }

func (i image) Value() any { return i.reference }

func (i image) Equal(other ref.Val) ref.Val {
	twin, isImage := other.(image)
	return types.Bool(isImage && i.reference.Name() == twin.reference.Name())
}

func (image) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("an image cannot be converted to %v", to)
}

func (image) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return imageType
	}
	return types.NewErr("an image cannot be converted to %s", to.TypeName())
}
