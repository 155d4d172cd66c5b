package cel

import (
	"slices"
	"strconv"
	"strings"

	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// trace finds what the expressions read, through the variables and lookups that they use.
func (p *program) trace(expressions ...*celenv.Expression) *celenv.Trace {
	trace := celenv.NewTrace(p.variables)
	for _, expression := range expressions {
		trace.Add(expression)
	}
	// A lookup's keys see only the lookups before it.
	for _, l := range slices.Backward(p.lookups) {
		if trace.Uses(lookupPrefix + l.name) {
			trace.Add(l.namespace)
			trace.Add(l.key, l.keyPart...)
		}
	}
	return trace
}

func (p *program) readsUser() bool {
	var expressions []*celenv.Expression
	for _, v := range p.validations {
		expressions = append(expressions, v.expression, v.messageExpression)
	}
	for _, mutation := range p.mutations {
		expressions = append(expressions, mutation.Expression)
	}
	return p.trace(expressions...).ReadsUser()
}

func (v *validation) readsUserOrTime() bool { return v.trace().ReadsUser() || v.trace().Uses(nowName) }

// itemDependsOn gives Finding.DependsOn for the current item, or for a validation that has no items.
func (e *evaluation) itemDependsOn(v *validation) []string {
	if len(v.forEach) == 0 {
		return e.dependsOn(v)
	}
	// A key with a bracket in it makes the item's path lead elsewhere.
	if path, err := fieldpath.Parse(e.item.field("")); err == nil && path.Get(e.pod) == e.item.value {
		return e.dependsOn(v, path)
	}
	return e.dependsOn(v, v.forEach...)
}

// dependsOn lists what a validation reads of the object, with the paths of its items. It is empty unless those
// decide the result. The message is left out, because a finding with another message is another finding.
func (e *evaluation) dependsOn(v *validation, items ...fieldpath.Path) []string {
	if v.readsUserOrTime() {
		return nil
	}
	var reads, ofOld []celenv.FieldRead
	for _, path := range items {
		reads = append(reads, celenv.FieldRead{Path: slices.Concat(e.workload.Template, path)})
	}
	for _, read := range v.trace().Reads {
		switch name, below := read.Path[0], read.Path[1:]; name {
		case plugincel.ObjectVarName:
			reads = append(reads, celenv.FieldRead{Path: below, Guard: read.Guard})
		case plugincel.OldObjectVarName:
			ofOld = append(ofOld, celenv.FieldRead{Path: below, Guard: read.Guard})
		case podSpecName:
			reads = append(reads, celenv.FieldRead{Path: slices.Concat(e.workload.Template, []string{"spec"}, below), Guard: read.Guard})
		case podMetadataName:
			reads = append(reads, celenv.FieldRead{Path: slices.Concat(e.workload.Template, []string{"metadata"}, below), Guard: read.Guard})
		}
	}
	paths := e.outermost(reads)
	// A check of what only the old object holds, such as a lock, is about the update itself.
	ofOld = slices.DeleteFunc(ofOld, func(read celenv.FieldRead) bool { return read.Guard && len(read.Path) == 0 })
	for _, old := range e.outermost(ofOld) {
		if !slices.ContainsFunc(paths, func(path fieldpath.Path) bool { return hasPrefix(old, path) }) {
			return nil
		}
	}
	var texts []string
	for _, path := range paths {
		if len(path) == 0 {
			return nil
		}
		texts = append(texts, formatPath(path))
	}
	return texts
}

// outermost drops the guards on the way to another path, and then the paths that lie within another.
func (e *evaluation) outermost(reads []celenv.FieldRead) (paths []fieldpath.Path) {
	// In this order, whatever lies within a path comes right after it.
	slices.SortFunc(reads, func(a, b celenv.FieldRead) int { return slices.Compare(a.Path, b.Path) })
	for i, read := range reads {
		if !read.Guard || i+1 == len(reads) || !hasPrefix(reads[i+1].Path, read.Path) {
			paths = append(paths, e.comparablePart(read.Path))
		}
	}
	slices.SortFunc(paths, slices.Compare)
	kept := paths[:0]
	for _, path := range paths {
		if len(kept) == 0 || !hasPrefix(path, kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}

// comparablePart ends a path before a step that no field path can spell, and at a list that it asks for a key.
func (e *evaluation) comparablePart(path fieldpath.Path) fieldpath.Path {
	object, old := (*jsondoc.Document)(e.Request.Object).Root(), (*jsondoc.Document)(e.Request.OldObject).Root()
	for i, step := range path {
		inList := object.Kind() == jsondoc.Array || old.Kind() == jsondoc.Array
		if step == "" || step == fieldpath.Wildcard || strings.ContainsAny(step, `]"'`) || inList && !isIndex(step) {
			return path[:i]
		}
		object, old = path[i:i+1].Get(object), path[i:i+1].Get(old)
	}
	return path
}

func hasPrefix(path, prefix fieldpath.Path) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func isIndex(step string) bool {
	_, err := strconv.Atoi(step)
	return err == nil
}

func formatPath(path fieldpath.Path) string {
	var text strings.Builder
	for i, step := range path {
		switch {
		case isIndex(step) || strings.ContainsAny(step, "./["):
			text.WriteString("[" + step + "]")
		case i > 0:
			text.WriteString("." + step)
		default:
			text.WriteString(step)
		}
	}
	return text.String()
}
