package compat

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/constant"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const goHeader = `// Written by make generate: every exported declaration, prefixed with its package's folder.
// A name in lower case is a type that programs can use but cannot name.

package api

`

var (
	notIdentifier = regexp.MustCompile(`\W`)
	// marked is a name in the module, as qualify leaves it.
	marked = regexp.MustCompile(`«([^»]+)»\.([\pL\d_]+)`)
)

// declarations writes a module's API as one Go file.
type declarations struct {
	importer types.Importer
	// module has the folder of each package, by import path.
	module map[string]string
	public sets.Set[string]

	imports sets.Set[string]
	// declared has the source of each declaration, by its name in the file.
	declared map[string]string
	err      error
}

func newDeclarations(importer types.Importer) *declarations {
	return &declarations{
		importer: importer, module: map[string]string{}, public: sets.New[string](),
		imports: sets.New[string](), declared: map[string]string{},
	}
}

func (d *declarations) source() ([]byte, error) {
	for path := range d.public {
		p, err := d.importer.Import(path)
		if err != nil {
			return nil, err
		}
		prefix := d.prefix(path, true)
		for _, name := range p.Scope().Names() {
			if token.IsExported(name) {
				d.declared[prefix] = fmt.Sprintf("const %s = %q\n", prefix, "package "+p.Name())
				d.declare(path, name)
			}
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	text := goHeader + "import (\n"
	for _, path := range sets.List(d.imports) {
		text += fmt.Sprintf("%s %q\n", identifier(path), path)
	}
	text += ")\n"
	for _, name := range slices.Sorted(maps.Keys(d.declared)) {
		text += d.declared[name]
	}
	return withoutParameterNames(text)
}

func identifier(path string) string { return notIdentifier.ReplaceAllString(path, "_") }

func (d *declarations) prefix(path string, exported bool) string {
	prefix := identifier(d.module[path])
	if exported && d.public.Has(path) {
		return strings.ToUpper(prefix[:1]) + prefix[1:]
	}
	return prefix
}

// declare adds a package-level object and all that it exposes, and returns its name in the file.
func (d *declarations) declare(path, original string) string {
	name := d.prefix(path, token.IsExported(original)) + "_" + original
	if _, done := d.declared[name]; done {
		return name
	}
	d.declared[name] = ""
	p, err := d.importer.Import(path)
	if err != nil {
		d.err = err
		return name
	}
	var text string
	switch object := p.Scope().Lookup(original).(type) {
	case *types.Const:
		text = "const " + name + d.constant(object)
	case *types.Var:
		text = "var " + name + " " + d.text(object.Type())
	case *types.Func:
		signature := object.Signature()
		text = "func " + name + d.signature(signature)
		if signature.TypeParams() != nil {
			// apidiff compares the constraints of a type, and not those of a function.
			text = "type " + name + d.typeParameters(signature.TypeParams(), true) + " func" + d.signature(signature)
		}
	case *types.TypeName:
		switch t := object.Type().(type) {
		case *types.Alias:
			text = "type " + name + d.typeParameters(t.TypeParams(), true) + " = " + d.text(t.Rhs())
		case *types.Named:
			text = "type " + name + d.typeParameters(t.TypeParams(), true) + " " + d.underlying(t) + d.methods(name, t)
		}
	}
	d.declared[name] = text + "\n"
	return name
}

func (d *declarations) text(t types.Type) string {
	return marked.ReplaceAllStringFunc(types.TypeString(t, d.qualify), func(name string) string {
		parts := marked.FindStringSubmatch(name)
		return d.declare(parts[1], parts[2])
	})
}

func (d *declarations) qualify(p *types.Package) string {
	if _, inModule := d.module[p.Path()]; inModule {
		return "«" + p.Path() + "»"
	}
	d.imports.Insert(p.Path())
	return identifier(p.Path())
}

func (d *declarations) constant(c *types.Const) string {
	value := c.Val().ExactString()
	if c.Val().Kind() == constant.Float {
		value = constant.Num(c.Val()).ExactString() + ".0/" + constant.Denom(c.Val()).ExactString()
	}
	if basic, isBasic := c.Type().(*types.Basic); isBasic && basic.Info()&types.IsUntyped != 0 {
		return " = " + value
	}
	return " " + d.text(c.Type()) + " = " + value
}

// signature leaves out the names of results: those that the compiler makes up do not parse.
func (d *declarations) signature(s *types.Signature) string {
	var results []*types.Var
	for result := range s.Results().Variables() {
		results = append(results, types.NewParam(token.NoPos, nil, "", result.Type()))
	}
	return strings.TrimPrefix(d.text(types.NewSignatureType(nil, nil, nil, s.Params(), types.NewTuple(results...), s.Variadic())), "func")
}

func (d *declarations) typeParameters(list *types.TypeParamList, constraints bool) string {
	if list.Len() == 0 {
		return ""
	}
	text := "["
	for parameter := range list.TypeParams() {
		text += parameter.Obj().Name()
		if constraints {
			text += " " + d.text(parameter.Constraint())
		}
		text += ","
	}
	return text + "]"
}

func (d *declarations) underlying(t *types.Named) string {
	var members []string
	switch t := t.Underlying().(type) {
	case *types.Struct:
		incomparable := false
		for field := range t.Fields() {
			if field.Embedded() {
				embedded := d.text(field.Type())
				members = append(members, embedded)
				if strings.HasSuffix(strings.Split(embedded, "[")[0], "."+field.Name()) {
					continue // Another module's type has no prefix, so the field keeps its name.
				}
			}
			if field.Exported() {
				members = append(members, field.Name()+" "+d.text(field.Type()))
			} else if !types.Comparable(field.Type()) {
				incomparable = true
			}
		}
		if incomparable {
			members = append(members, "_ func() // not comparable")
		}
		return "struct {\n" + strings.Join(members, "\n") + "\n}"
	case *types.Interface:
		if !t.IsMethodSet() {
			break
		}
		for method := range t.Methods() {
			members = append(members, d.method(method))
		}
		return "interface {\n" + strings.Join(members, "\n") + "\n}"
	}
	return d.text(t.Underlying())
}

// method leaves out an unexported method's signature: all that it does for a program is to seal an interface.
func (d *declarations) method(method *types.Func) string {
	if !method.Exported() {
		return method.Name() + "()"
	}
	return method.Name() + d.signature(method.Signature())
}

func (d *declarations) methods(name string, t *types.Named) (text string) {
	for _, method := range slices.SortedFunc(t.Methods(), func(a, b *types.Func) int { return strings.Compare(a.Name(), b.Name()) }) {
		if !method.Exported() && !seals(method) {
			continue
		}
		receiver := name + d.typeParameters(method.Signature().RecvTypeParams(), false)
		if _, isPointer := method.Signature().Recv().Type().(*types.Pointer); isPointer {
			receiver = "*" + receiver
		}
		text += "\nfunc (" + receiver + ") " + d.method(method)
	}
	return text
}

// seals reports whether an interface of the method's package asks for it.
func seals(method *types.Func) bool {
	scope := method.Pkg().Scope()
	return slices.ContainsFunc(scope.Names(), func(name string) bool {
		t := scope.Lookup(name).Type()
		return types.IsInterface(t) && types.NewMethodSet(t).Lookup(method.Pkg(), method.Name()) != nil
	})
}

// withoutParameterNames formats the source. Renaming a parameter then leaves the record as it is.
func withoutParameterNames(source string) ([]byte, error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, parser.ParseComments)
	if err != nil {
		return nil, err
	}
	for node := range ast.Preorder(file) {
		if function, isFunction := node.(*ast.FuncType); isFunction {
			for _, list := range []*ast.FieldList{function.Params, function.Results} {
				for i := range list.NumFields() {
					list.List[i].Names = nil
				}
			}
		}
	}
	var formatted bytes.Buffer
	err = format.Node(&formatted, files, file)
	return formatted.Bytes(), err
}
