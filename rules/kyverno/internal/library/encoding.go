package library

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

const (
	// maxBytes bounds what is decoded, and what that or an encoding gives. No ConfigMap or Secret holds more.
	maxBytes = 1 << 20
	// valueBytes is what a value counts for, besides its text.
	valueBytes = 4
	// gzipRatio is the most by which the format can inflate.
	gzipRatio = 1032
	// toCompress is for the tables that each compressor sets up.
	toCompress = 2000
	// toParseYAML is for each byte.
	toParseYAML = 0.5
)

var errTooLarge = fmt.Errorf("the limit is %d MiB", maxBytes>>20)

var encodingFunctions = []function{
	decoder("json.unmarshal", cel.StringType, cel.DynType, parseJSON, nil),
	decoder("yaml.parse", cel.StringType, cel.DynType, parseYAML, func(args []ref.Val) float64 {
		text := bytesOf(args[0])
		if mayHaveAliases(text) {
			return float64(len(text))*toParseYAML + maxBytes*celenv.ToHold
		}
		return float64(len(text)) * toParseYAML
	}),
	decoder("gzip.decompress", cel.BytesType, cel.StringType, decompress, func(args []ref.Val) float64 {
		return float64(min(len(bytesOf(args[0]))*gzipRatio, maxBytes)) * celenv.ToHold
	}),
	decoder("gzip.compress", cel.StringType, cel.BytesType, compress, func([]ref.Val) float64 { return toCompress }),
	{names: []string{"json.marshal"}, args: []*cel.Type{cel.DynType}, result: cel.StringType, call: func(args ...ref.Val) ref.Val {
		text, err := toJSON(args[0])
		if err != nil {
			return types.NewErr("json.marshal: %v", err)
		}
		return types.String(text)
	}},
}

// decoder is a function of one string, or of bytes, that is bounded in size.
func decoder(name string, from, to *cel.Type, decode func(string) (ref.Val, error), surcharge func([]ref.Val) float64) function {
	return function{names: []string{name}, args: []*cel.Type{from}, result: to, surcharge: surcharge, call: func(args ...ref.Val) ref.Val {
		text := bytesOf(args[0])
		if len(text) > maxBytes {
			return types.NewErr("%s: %v", name, errTooLarge)
		}
		value, err := decode(text)
		if err != nil {
			return types.NewErr("%s: %v", name, err)
		}
		return value
	}}
}

// parseJSON gives doubles for all numbers.
func parseJSON(text string) (ref.Val, error) {
	var value any
	err := json.Unmarshal([]byte(text), &value)
	return celenv.Ordered(value), err
}

func mayHaveAliases(text string) bool {
	return strings.Contains(text, "&") && strings.Contains(text, "*")
}

func parseYAML(text string) (ref.Val, error) {
	if mayHaveAliases(text) {
		var document yamlv3.Node
		if err := yamlv3.Unmarshal([]byte(text), &document); err != nil {
			return nil, err
		}
		if expandedSize(&document, map[*yamlv3.Node]int{}) > maxBytes {
			return nil, fmt.Errorf("with its aliases expanded: %w", errTooLarge)
		}
	}
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	return parseJSON(string(converted))
}

// expandedSize visits each node once. It stops counting just past the limit, which is the size of one that holds itself.
func expandedSize(node *yamlv3.Node, known map[*yamlv3.Node]int) int {
	if node.Alias != nil {
		node = node.Alias
	}
	if size, seen := known[node]; seen {
		return size
	}
	known[node] = maxBytes + 1
	size := valueBytes + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, known), maxBytes+1)
	}
	known[node] = size
	return size
}

func compress(text string) (ref.Val, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, text)
	err = errors.Join(err, writer.Close())
	return types.Bytes(packed.Bytes()), err
}

func decompress(packed string) (ref.Val, error) {
	reader, err := gzip.NewReader(strings.NewReader(packed))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxBytes+1))
	if len(text) > maxBytes {
		return nil, errTooLarge
	}
	return types.String(text), err
}

func toJSON(value ref.Val) ([]byte, error) {
	room := maxBytes
	plain, err := toPlain(value, &room)
	if err != nil {
		return nil, err
	}
	// Escapes can make a string six times as long.
	text, err := json.Marshal(plain)
	if len(text) > maxBytes {
		return nil, errTooLarge
	}
	return text, err
}

// toPlain stops when there is no room left: a small expression can repeat a large value many times.
func toPlain(value ref.Val, room *int) (_ any, err error) {
	if *room -= valueBytes + len(bytesOf(value)); *room < 0 {
		return nil, errTooLarge
	}
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double, types.String, types.Bytes, types.Timestamp, types.Duration:
		return value.Value(), nil
	case traits.Lister:
		items := []any{}
		for each := value.Iterator(); err == nil && each.HasNext() == types.True; {
			var item any
			item, err = toPlain(each.Next(), room)
			items = append(items, item)
		}
		return items, err
	case traits.Mapper:
		members := map[string]any{}
		for each := value.Iterator(); err == nil && each.HasNext() == types.True; {
			key, isText := each.Next().(types.String)
			if *room -= len(key); !isText {
				return nil, errors.New("a key is no string")
			}
			members[string(key)], err = toPlain(value.Get(key), room)
		}
		return members, err
	}
	return nil, fmt.Errorf("JSON has no value of the type %s", value.Type().TypeName())
}
