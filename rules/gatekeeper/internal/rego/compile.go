// Package rego runs the Rego of ConstraintTemplates on OPA's evaluator.
//
// It works out at load which parts of the review and of data.inventory a template can look at. Only those
// are converted for a request, and only those are declared as reads.
package rego

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gavel-policy/gavel/internal/json/strictjson"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
)

// Source is the source of a template's Rego engine.
type Source struct {
	Rego string   `json:"rego"`
	Libs []string `json:"libs"`
	// Version is "v1", or anything else for v0.
	Version string `json:"version"`
}

// Program is a compiled template. It is immutable.
type Program struct {
	compiler *ast.Compiler
	query    ast.Body
	// files has the place of each module in the template.
	files map[string]*field.Path
	analysis
}

const mainFile = "rego"

var (
	mainPackage = ast.DefaultRootRef.Append(ast.StringTerm("template"))
	libRoot     = ast.DefaultRootRef.Append(ast.StringTerm("lib"))
	violation   = ast.VarTerm("result")
)

// Compile checks a source that stands at path. Each mistake has the line of the program that it is in.
func Compile(source Source, path *field.Path) (*Program, field.ErrorList) {
	version := ast.RegoV0
	if source.Version == "v1" {
		version = ast.RegoV1
	}
	p := &Program{files: map[string]*field.Path{mainFile: path.Child(mainFile)}}
	texts, names := append([]string{source.Rego}, source.Libs...), []string{mainFile}
	for i := range source.Libs {
		names = append(names, fmt.Sprintf("libs[%d]", i))
		p.files[names[i+1]] = path.Child("libs").Index(i)
	}
	var errs field.ErrorList
	modules, capabilities := map[string]*ast.Module{}, capabilitiesOf(version)
	for i, name := range names {
		module, err := ast.ParseModuleWithOpts(name, texts[i], ast.ParserOptions{RegoVersion: version, Capabilities: capabilities})
		if err != nil {
			errs = append(errs, p.mistakes(name, err)...)
			continue
		}
		modules[name], errs = module, append(errs, p.checkIsolation(name, module)...)
	}
	if len(errs) > 0 {
		return nil, errs
	}
	modules[mainFile].Package.Path = mainPackage
	p.compiler = ast.NewCompiler().WithCapabilities(capabilities).WithDefaultRegoVersion(version)
	if p.compiler.Compile(modules); p.compiler.Failed() {
		return nil, p.mistakes(mainFile, p.compiler.Errors)
	}
	var err error
	violations := ast.RefTerm(mainPackage.Concat([]*ast.Term{ast.StringTerm("violation"), violation})...)
	if p.query, err = p.compiler.QueryCompiler().Compile(ast.NewBody(ast.NewExpr(violations))); err != nil {
		return nil, field.ErrorList{strictjson.Mistake(p.files[mainFile], "violation must be a set of objects, each with a msg")}
	}
	p.analysis = analyze(p.compiler, names)
	return p, nil
}

// checkIsolation holds a module to what Gatekeeper lets a template define and refer to.
func (p *Program) checkIsolation(name string, module *ast.Module) (errs field.ErrorList) {
	refuse := func(at *ast.Location, format string, args ...any) {
		errs = append(errs, strictjson.Mistake(p.pathOf(name, at), fmt.Sprintf(format, args...)))
	}
	isViolation := func(rule *ast.Rule) bool { return rule.Head.Ref()[0].Equal(ast.VarTerm("violation")) }
	switch path := module.Package.Path; {
	case name == mainFile && !slices.ContainsFunc(module.Rules, isViolation):
		refuse(module.Package.Location, `the package has no rule named "violation"`)
	case name != mainFile && (!path.HasPrefix(libRoot) || path.Equal(libRoot)):
		refuse(module.Package.Location, `the name of a library's package must start with "lib."`)
	}
	for _, imported := range module.Imports {
		if path, _ := imported.Path.Value.(ast.Ref); !path.HasPrefix(libRoot) && !path.HasPrefix(ast.Ref{ast.FutureRootDocument}) {
			refuse(imported.Location, "cannot import %v: a template may import only from data.lib and future", imported.Path)
		}
	}
	for _, rule := range module.Rules {
		ast.WalkRefs(rule, func(ref ast.Ref) bool {
			if ref.HasPrefix(ast.DefaultRootRef) && !ref.HasPrefix(libRoot) && !ref.HasPrefix(inventoryRoot) {
				refuse(ref[0].Location, "cannot refer to %v: a template may read only data.lib and data.inventory", ref)
			}
			return false
		})
	}
	return errs
}

// pathOf takes a place that names no module to be in the given one.
func (p *Program) pathOf(name string, at *ast.Location) *field.Path {
	if at == nil || p.files[at.File] == nil || at.Row == 0 {
		return p.files[name]
	}
	return manifest.LineWithin(p.files[at.File], at.Row)
}

func (p *Program) mistakes(name string, err error) (errs field.ErrorList) {
	list, isList := errors.AsType[ast.Errors](err)
	if one, isOne := errors.AsType[*ast.Error](err); isOne && !isList {
		list = ast.Errors{one}
	}
	if len(list) == 0 {
		return field.ErrorList{strictjson.Mistake(p.files[name], err.Error())}
	}
	for i, mistake := range list {
		// The parser gives up on a line once for each way in which it tried to read it.
		if i > 0 && mistake.Code == ast.ParseErr && p.pathOf(name, mistake.Location).String() == errs[len(errs)-1].Field {
			continue
		}
		lines := []string{explainRefusal(mistake.Message)}
		if mistake.Details != nil {
			lines = append(lines, mistake.Details.Lines()...)
		}
		errs = append(errs, strictjson.Mistake(p.pathOf(name, mistake.Location), strings.ReplaceAll(strings.Join(lines, "\n"), "\t", " ")))
	}
	return errs
}

// ReadsNamespace reports whether the template can see the review's namespaceObject.
func (p *Program) ReadsNamespace() bool { return p.review.member(namespaceKey) != nil }

// ReadsUser reports whether it can see who writes.
func (p *Program) ReadsUser() bool { return p.review.member("userInfo") != nil }

// ReadsOperation reports whether it can see the review's operation.
func (p *Program) ReadsOperation() bool { return p.review.member("operation") != nil }

// SpellsOut reports whether it has DELETE or CONNECT as a string.
func (p *Program) SpellsOut(operation string) bool { return p.operations.Has(operation) }
