package decisionlog

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/redact"
)

// patch is a JSON patch, opened for redaction.
type patch struct {
	operations []map[string]any
	// Each value is set in an otherwise empty object, so that the object's paths apply to it.
	values []*redact.Document
}

var pointerUnescaper = strings.NewReplacer("~1", "/", "~0", "~")

func pointerOf(operation map[string]any) []string {
	pointer, _ := operation["path"].(string)
	steps := strings.Split(pointer, "/")[1:]
	for i, step := range steps {
		steps[i] = pointerUnescaper.Replace(step)
	}
	return steps
}

func openPatch(redactor *redact.Redactor, text string, target *redact.Document, kind string) *patch {
	opened := &patch{}
	parsed, _ := jsondoc.Parse(text) // The engine wrote it, or it is empty.
	for _, item := range parsed.Root().Children() {
		operation, _ := item.Untyped().(map[string]any)
		value := operation["value"]
		for _, step := range slices.Backward(pointerOf(operation)) {
			value = map[string]any{step: value}
		}
		tree, _ := value.(map[string]any)
		opened.operations = append(opened.operations, operation)
		opened.values = append(opened.values, redactor.OpenPart(tree, target, kind))
	}
	return opened
}

func (p *patch) changed() bool {
	return slices.ContainsFunc(p.values, func(value *redact.Document) bool { return value.Changed })
}

func (p *patch) text() string {
	for i, operation := range p.operations {
		if !p.values[i].Changed {
			continue
		}
		var value any = p.values[i].Tree
		for _, step := range pointerOf(operation) {
			members, _ := value.(map[string]any)
			value = members[step]
		}
		operation["value"] = value
	}
	text, _ := json.Marshal(p.operations, json.Deterministic(true)) // It was parsed from JSON.
	return string(text)
}
