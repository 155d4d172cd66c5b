package main

import (
	"debug/buildinfo"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/CycloneDX/cyclonedx-go"
)

// writeSBOM lists, in CycloneDX, the Go modules that any of the programs contains.
func writeSBOM(out io.Writer, version string, programs []string) error {
	bom, byURL := cyclonedx.NewBOM(), map[string]cyclonedx.Component{}
	add := func(module, version string) {
		library := component(cyclonedx.ComponentTypeLibrary, module, version)
		byURL[library.PackageURL] = library
	}
	for _, program := range programs {
		build, err := buildinfo.ReadFile(program)
		if err != nil {
			return err
		}
		bom.Metadata = &cyclonedx.Metadata{Component: new(component(cyclonedx.ComponentTypeApplication, build.Main.Path, version))}
		add("stdlib", strings.TrimPrefix(build.GoVersion, "go"))
		for _, module := range build.Deps {
			if module.Replace != nil {
				module = module.Replace
			}
			add(module.Path, module.Version)
		}
	}
	bom.Components = new(slices.SortedFunc(maps.Values(byURL), func(a, b cyclonedx.Component) int { return strings.Compare(a.PackageURL, b.PackageURL) }))
	return cyclonedx.NewBOMEncoder(out, cyclonedx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cyclonedx.SpecVersion1_6)
}

func component(kind cyclonedx.ComponentType, module, version string) cyclonedx.Component {
	packageURL := "pkg:golang/" + module + "@" + url.QueryEscape(version)
	return cyclonedx.Component{BOMRef: packageURL, Type: kind, Name: module, Version: version, PackageURL: packageURL}
}
