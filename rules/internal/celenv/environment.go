// Package celenv compiles and runs CEL as Kubernetes' admission policies do: the same language,
// libraries, variables, cost limits and patches, fed from a rules.Request.
package celenv

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/version"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/apiserver/pkg/cel/mutation"
)

const (
	defaultVersion = "1.34"
	// Admission policies became stable in the oldest; k8s.io/apiserver knows nothing past the newest.
	oldestMinor, newestMinor = 30, 37

	// VariablesType is the name of the struct type of "variables".
	VariablesType = "kubernetes.variables"
)

var requestType, namespaceType = plugincel.BuildRequestType(), plugincel.BuildNamespaceType()

// Library is what a policy language adds to Kubernetes' CEL: functions, types and names. It caches
// what it builds, so keep it in a package variable.
//
// An expression that calls a function which it adds or extends runs on the reference evaluator, unless
// that is among Pure. A function that needs the request is a method of a name whose value comes from
// Input.Extra, as the authorizer's are.
type Library struct {
	Options []cel.EnvOption
	// Pure names the functions that depend on their arguments alone, and take a bounded time.
	Pure []string
	// Surcharge, when set, is what a Meter is paid for a call, beyond the size of its arguments.
	Surcharge func(function string, args []ref.Val) float64
	// Rewrite, when set, edits each expression before it is checked. It must not make it larger.
	Rewrite func(*ast.AST)

	bases sync.Map // by minor version
}

var noLibrary Library

// baseEnv is what one Kubernetes release and one Library accept. It is immutable, and kept for the life of the process.
type baseEnv struct {
	plain, withPatches *cel.Env
	// added names the Library's functions that are not pure.
	added   []string
	rewrite func(*ast.AST)
	limited func() (*limitedBase, error)
}

func (l *Library) base(minor uint) (*baseEnv, error) {
	if known, found := l.bases.Load(minor); found {
		return known.(*baseEnv), nil
	}
	// An API server accepts in new expressions only what the release before it can run, so that it can be rolled back.
	set, err := environment.MustBaseEnvSet(version.MajorMinor(1, minor-1)).Extend(environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 0),
		EnvOptions: []cel.EnvOption{
			cel.Variable(plugincel.RequestVarName, requestType.CelType()),
			cel.Variable(plugincel.NamespaceVarName, namespaceType.CelType()),
		},
		DeclTypes: []*apiservercel.DeclType{requestType, namespaceType},
	})
	if err != nil {
		return nil, err
	}
	kubernetes := set.NewExpressionsEnv()
	base := &baseEnv{rewrite: l.Rewrite}
	if base.plain, err = kubernetes.Extend(l.Options...); err != nil {
		return nil, err
	}
	if base.withPatches, err = base.plain.Extend(common.ResolverEnvOption(&mutation.DynamicTypeResolver{}), library.JSONPatch()); err != nil {
		return nil, err
	}
	base.limited = sync.OnceValues(func() (*limitedBase, error) { return newLimitedBase(base.withPatches, l.Surcharge) })
	standard := kubernetes.Functions()
	for name, function := range base.plain.Functions() {
		if function != standard[name] && !slices.Contains(l.Pure, name) {
			base.added = append(base.added, name)
		}
	}
	known, _ := l.bases.LoadOrStore(minor, base)
	return known.(*baseEnv), nil
}

// Declarations says what an expression may use besides object, oldObject, request, namespaceObject
// and the variables declared before it.
type Declarations struct {
	Params     bool
	Authorizer bool
	// Patches adds JSONPatch, Object and the jsonpatch functions.
	Patches bool
	// Extra declares further names, whose values come from Input.Extra.
	Extra map[string]*cel.Type
}

// Key is equal for equal declarations.
func (d Declarations) Key() string {
	var key strings.Builder
	fmt.Fprint(&key, d.Params, d.Authorizer, d.Patches)
	for _, name := range slices.Sorted(maps.Keys(d.Extra)) {
		fmt.Fprintf(&key, " %s:%s", name, d.Extra[name])
	}
	return key.String()
}

// Environment compiles the expressions of many policies, one at a time, sharing all that it can between them.
// The expressions do not keep it alive.
type Environment struct {
	base     *baseEnv
	checkers map[string]*cel.Env
	compiled map[expressionKey]*Expression
	// variables are those of the expression being checked. One checker thus serves every policy.
	variables map[string]*cel.Type

	// limited is set under a cost limit, and lent within WithSharedCheckers.
	limited *limitedBase
	lent    *checkerSet
	lending sync.Mutex
}

// New returns the environment of a Kubernetes release such as "1.34", which is also the default.
func New(kubernetesVersion string) (*Environment, error) {
	return noLibrary.New(kubernetesVersion)
}

// New returns the environment of a Kubernetes release with the library added.
func (l *Library) New(kubernetesVersion string) (*Environment, error) {
	release, err := version.ParseGeneric(cmp.Or(kubernetesVersion, defaultVersion))
	if err != nil || release.Major() != 1 || release.Minor() < oldestMinor || release.Minor() > newestMinor {
		return nil, fmt.Errorf("the Kubernetes version for CEL must be from 1.%d to 1.%d, not %q", oldestMinor, newestMinor, kubernetesVersion)
	}
	base, err := l.base(release.Minor())
	if err != nil {
		return nil, fmt.Errorf("building the CEL environment: %w", err)
	}
	return &Environment{base: base, checkers: map[string]*cel.Env{}, compiled: map[expressionKey]*Expression{}}, nil
}

// Env has every function and type that a checked expression can refer to.
func (e *Environment) Env() *cel.Env { return e.base.withPatches }

func (e *Environment) checker(declarations Declarations, hasVariables bool) (*cel.Env, error) {
	key := fmt.Sprint(hasVariables, declarations.Key())
	if known := e.checkers[key]; known != nil {
		return known, nil
	}
	checker, err := e.NewChecker(declarations, cel.DynType, cel.DynType, hasVariables, func(structName, fieldName string) (*cel.Type, bool) {
		return e.variables[fieldName], structName == VariablesType
	})
	e.checkers[key] = checker
	return checker, err
}

// NewChecker declares what an expression may use, with the given types for the objects and the params.
func (e *Environment) NewChecker(declarations Declarations, object, params *cel.Type, hasVariables bool, fields FieldFinder) (*cel.Env, error) {
	if e.lent == nil {
		return e.newChecker(declarations, object, params, hasVariables, fields)
	}
	return e.lent.get(fmt.Sprint(declarations.Key(), " ", object, params, hasVariables), fields, func(fields FieldFinder) (*cel.Env, error) {
		return e.newChecker(declarations, object, params, hasVariables, fields)
	})
}

func (e *Environment) newChecker(declarations Declarations, object, params *cel.Type, hasVariables bool, fields FieldFinder) (*cel.Env, error) {
	base := e.base.plain
	if declarations.Patches {
		base = e.base.withPatches
	}
	options := []cel.EnvOption{
		cel.CustomTypeProvider(structProvider{base.CELTypeProvider(), fields}),
		cel.Variable(plugincel.ObjectVarName, object),
		cel.Variable(plugincel.OldObjectVarName, object),
	}
	if hasVariables {
		options = append(options, cel.Variable(plugincel.VariableVarName, cel.ObjectType(VariablesType)))
	}
	if declarations.Params {
		options = append(options, cel.Variable(plugincel.ParamsVarName, params))
	}
	if declarations.Authorizer {
		options = append(options,
			cel.Variable(plugincel.AuthorizerVarName, library.AuthorizerType),
			cel.Variable(plugincel.RequestResourceAuthorizerVarName, library.ResourceCheckType))
	}
	for name, declared := range declarations.Extra {
		options = append(options, cel.Variable(name, declared))
	}
	return base.Extend(options...)
}

// FieldFinder gives the type of a field, or nil if the struct lacks it, and whether it knows the struct at all.
type FieldFinder func(structName, fieldName string) (fieldType *cel.Type, isStruct bool)

// structProvider adds struct types to those of another provider.
type structProvider struct {
	types.Provider
	find FieldFinder
}

func (p structProvider) FindStructType(name string) (*types.Type, bool) {
	if _, isStruct := p.find(name, ""); isStruct {
		return types.NewTypeTypeWithParam(cel.ObjectType(name)), true
	}
	return p.Provider.FindStructType(name)
}

func (p structProvider) FindStructFieldType(structName, fieldName string) (*types.FieldType, bool) {
	if fieldType, isStruct := p.find(structName, fieldName); isStruct {
		return &types.FieldType{Type: fieldType}, fieldType != nil
	}
	return p.Provider.FindStructFieldType(structName, fieldName)
}
