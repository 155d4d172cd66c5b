package manifest

import (
	"bytes"
	"errors"
	"io"
	"strconv"

	yamlnodes "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// parseYAML takes values from kubectl's own parser. That one keeps no lines, so a second makes the outline, and
// checks the limits before any alias is expanded.
func (b *aliasBudget) parseYAML(text source) (parsed, *Error) {
	if len(bytes.TrimSpace(text.text)) == 0 {
		return parsed{}, nil
	}
	if mostValues(text.text) > MaxValues {
		return parsed{}, &Error{Line: text.line, Message: tooManyValues}
	}
	content, mistake := outlineYAML(text)
	if mistake != nil {
		return parsed{}, mistake
	}
	if !b.spend(text, content.aliasBytes) {
		return parsed{}, &Error{Line: text.line, Message: tooManyAliases}
	}
	data, err := yaml.YAMLToJSON(text.text)
	if err != nil {
		return parsed{}, syntaxError(text, err)
	}
	return content, content.decode(data)
}

func outlineYAML(text source) (parsed, *Error) {
	decoder := yamlnodes.NewDecoder(bytes.NewReader(text.text))
	var document, following yamlnodes.Node
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return parsed{outline: &outline{line: text.line}}, nil
	case err != nil:
		// kubectl's parser points at the mistake; the other, at the start of the block around it.
		if kubectlErr := yamlSyntax(text.text); kubectlErr != nil {
			err = kubectlErr
		}
		return parsed{}, syntaxError(text, err)
	}
	walk := yamlWalker{lineOffset: text.line - 1, anchors: map[*yamlnodes.Node]measured{}}
	root, mistake := walk.value(document.Content[0], 0)
	if mistake != nil {
		return parsed{}, mistake
	}
	content := parsed{outline: &root.outline, aliasBytes: root.aliasBytes}
	if err := decoder.Decode(&following); err == nil {
		content.ignoredLine = following.Line + walk.lineOffset
	} else if !errors.Is(err, io.EOF) {
		content.ignoredLine = syntaxError(text, err).Line
	}
	return content, nil
}

// measured is an outline with the size and depth that its value has once aliases are expanded.
type measured struct {
	outline
	bytes, depth int
	// cost counts each node as at least minNodeBytes. aliasBytes is the part of it that aliases add.
	cost, aliasBytes int
}

type yamlWalker struct {
	lineOffset int
	anchors    map[*yamlnodes.Node]measured
}

func (w yamlWalker) value(node *yamlnodes.Node, depth int) (measured, *Error) {
	line := node.Line + w.lineOffset
	result := measured{bytes: len(node.Value) + 1, cost: max(len(node.Value), minNodeBytes)}
	switch node.Kind {
	case yamlnodes.AliasNode:
		var complete bool
		if result, complete = w.anchors[node.Alias]; !complete {
			return result, &Error{Line: line, Message: "an anchor's value contains itself"}
		}
		result.aliasBytes = result.cost
	case yamlnodes.MappingNode, yamlnodes.SequenceNode:
		var mistake *Error
		if result, mistake = w.collection(node, depth); mistake != nil {
			return result, mistake
		}
	default:
	}
	if depth+result.depth > MaxDepth {
		return result, &Error{Line: line, Message: tooDeep}
	}
	if result.line = line; node.Style&yamlnodes.LiteralStyle != 0 {
		result.textLine = line + 1
	}
	if node.Anchor != "" {
		w.anchors[node] = result
	}
	return result, nil
}

func (w yamlWalker) collection(node *yamlnodes.Node, depth int) (measured, *Error) {
	result := measured{outline: outline{isList: node.Kind == yamlnodes.SequenceNode}, bytes: 1, depth: 1, cost: minNodeBytes}
	for i, content := range node.Content {
		child, mistake := w.value(content, depth+1)
		if mistake != nil {
			return result, mistake
		}
		result.depth = max(result.depth, child.depth+1)
		result.cost, result.aliasBytes = result.cost+child.cost, result.aliasBytes+child.aliasBytes
		if result.bytes += child.bytes; result.bytes > MaxDocumentBytes {
			return result, &Error{Line: child.line, Message: "with its aliases expanded, " + tooLarge}
		}
		switch {
		case result.isList:
			result.children = append(result.children, child.outline)
		case i%2 == 0:
		case node.Content[i-1].Tag == "!!merge":
			result.children = appendMerged(result.children, child.outline)
		default:
			key := node.Content[i-1]
			child.key, child.line = jsonKey(key), key.Line+w.lineOffset
			result.children = append(result.children, child.outline)
		}
	}
	if !result.isList {
		result.children = lastOfEachKey(result.children)
	}
	return result, nil
}

// appendMerged adds the members of a "<<" key's value. Of several maps the first wins, so it goes last.
func appendMerged(members []outline, from outline) []outline {
	for i := len(from.children) - 1; i >= 0; i-- {
		member := from.children[i]
		if from.isList {
			members = appendMerged(members, member)
			continue
		}
		member.merged = true
		members = append(members, member)
	}
	return members
}

// jsonKey returns the string that a key becomes: to kubectl, yes and true are one key, and so are 8 and 010.
func jsonKey(key *yamlnodes.Node) string {
	if key.Alias != nil {
		key = key.Alias
	}
	if key.Style != 0 {
		return key.Value
	}
	switch key.Value {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "True", "TRUE":
		return "true"
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF", "False", "FALSE":
		return "false"
	}
	var number int64
	if key.Tag == "!!int" && key.Decode(&number) == nil {
		return strconv.FormatInt(number, 10)
	}
	return key.Value
}
