package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

// GoAPI is the surface of the packages that other modules can import from the module in a folder.
//
// Its record is Go source that declares the whole API as one package. Unlike export data, that holds no
// paths or positions. It also lets a type move to another package of the module and leave an alias
// behind, which apidiff accepts only within a package.
func GoAPI(dir string) (Surface, error) {
	listed, err := listPackages(dir)
	if err != nil {
		return Surface{}, err
	}
	files := token.NewFileSet()
	imports := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		index := slices.IndexFunc(listed, func(p listedPackage) bool { return p.ImportPath == path })
		if index < 0 {
			return nil, fmt.Errorf("the module no longer uses %s", path)
		}
		return os.Open(listed[index].Export)
	})
	api := newDeclarations(imports)
	for _, p := range listed {
		if !p.Module.Main {
			continue
		}
		api.module[p.ImportPath] = strings.TrimPrefix(p.ImportPath, p.Module.Path+"/")
		if p.Name != "main" && len(p.GoFiles) > 0 && !slices.Contains(strings.Split(p.ImportPath, "/"), "internal") {
			api.public.Insert(p.ImportPath)
		}
	}
	record, err := api.source()
	if err != nil {
		return Surface{}, err
	}
	load := func(source []byte) (*types.Package, error) {
		file, err := parser.ParseFile(files, "", source, 0)
		if err != nil {
			return nil, err
		}
		return (&types.Config{Importer: imports, IgnoreFuncBodies: true}).Check("api", files, []*ast.File{file}, nil)
	}
	current, err := load(record)
	if err != nil {
		return Surface{}, fmt.Errorf("declaring the API: %w", err)
	}
	return Surface{Record: record, Breaks: func(record []byte) (breaks []string, _ error) {
		promised, err := load(record)
		if err != nil {
			return nil, err
		}
		for _, change := range apidiff.Changes(promised, current).Changes {
			if !change.Compatible {
				breaks = append(breaks, change.Message)
			}
		}
		return breaks, nil
	}}, nil
}

type listedPackage struct {
	ImportPath, Name, Export string
	GoFiles                  []string
	Module                   struct {
		Path string
		Main bool
	}
}

// listPackages compiles the module's packages, and returns them with their dependencies.
func listPackages(dir string) ([]listedPackage, error) {
	list := exec.Command("go", "list", "-C", dir, "-deps", "-export", "-json=ImportPath,Name,Export,GoFiles,Module", "./...")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	var listed []listedPackage
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p listedPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		listed = append(listed, p)
	}
	return listed, nil
}
