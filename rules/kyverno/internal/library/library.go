// Package library is what Kyverno adds to Kubernetes' CEL.
package library

import (
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/celimage"
)

// The names whose values an evaluation supplies, besides those of Kubernetes.
const (
	// NowName stands for time.now(). No expression can spell it.
	NowName        = "@now"
	ExceptionsName = "exceptions"
	ResourceName   = "resource"
)

// newestRelease has all of Kubernetes' libraries, which Kyverno offers in any cluster.
const newestRelease = "1.37"

// perByte is what Kubernetes charges for reading a string.
const perByte = 0.1

// function is one that is called by its name, with arguments of fixed types.
type function struct {
	names  []string
	args   []*cel.Type
	result *cel.Type
	call   func(args ...ref.Val) ref.Val
	// pure lets the compiled evaluator call it, which charges only for the size of strings and would not sort a map's keys.
	pure bool
	// surcharge, when set, is its cost beyond reading its arguments.
	surcharge func(args []ref.Val) float64
}

var functions = slices.Concat(valueFunctions, encodingFunctions, []function{decodeCertificate})

var shared = func() *celenv.Library {
	library := &celenv.Library{Pure: celimage.Functions(), Rewrite: unnestObjects, Options: slices.Concat(celimage.Options(), resourceOptions(), []cel.EnvOption{
		ext.Bindings(), ext.Encoders(ext.EncodersVersion(0)), ext.Math(), ext.Protos(), ext.Regex(),
		cel.Macros(macros()...),
		cel.Variable(NowName, cel.TimestampType),
		cel.Variable(ExceptionsName, cel.MapType(cel.StringType, cel.ListType(cel.StringType))),
	})}
	surcharges := map[string]func([]ref.Val) float64{}
	for _, f := range functions {
		for _, name := range f.names {
			library.Options, surcharges[name] = append(library.Options, cel.Lib(declaration{f, name})), f.surcharge
		}
		if f.pure {
			library.Pure = append(library.Pure, f.names...)
		}
	}
	library.Surcharge = func(name string, args []ref.Val) float64 {
		if surcharge := surcharges[name]; surcharge != nil {
			return surcharge(args)
		}
		return 0
	}
	return library
}()

// NewEnvironment returns one for the policies of a set.
func NewEnvironment(options rules.CELOptions) (*celenv.Environment, error) {
	options.KubernetesVersion = newestRelease
	return shared.For(options)
}

// declaration is a function by one of its names.
type declaration struct {
	function
	name string
}

func (d declaration) overload() string { return "kyverno_" + d.name }

func (d declaration) CompileOptions() []cel.EnvOption {
	return []cel.EnvOption{cel.Function(d.name, cel.Overload(d.overload(), d.args, d.result, cel.FunctionBinding(d.call)))}
}

func (d declaration) ProgramOptions() []cel.ProgramOption {
	if d.args[0] == cel.DynType && d.pure {
		return nil // It does not read its argument.
	}
	return []cel.ProgramOption{cel.CostTrackerOptions(interpreter.OverloadCostTracker(d.overload(), d.cost))}
}

// cost counts against Kubernetes' limit for an expression, where a call would otherwise cost 1 whatever it does.
func (d declaration) cost(args []ref.Val, result ref.Val) *uint64 {
	cost := 1 + float64(len(bytesOf(args[0])))*perByte
	if !d.pure {
		cost += float64(len(bytesOf(result))) * perByte
	}
	if d.surcharge != nil {
		cost += d.surcharge(args)
	}
	return new(uint64(cost))
}

// bytesOf is empty for all but strings and bytes.
func bytesOf(value ref.Val) string {
	switch value := value.(type) {
	case types.String:
		return string(value)
	case types.Bytes:
		return string(value)
	}
	return ""
}
