package fastcel

import (
	"slices"

	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// function is a call site's link to the implementation that the reference would call.
type function struct {
	name string
	// overload is empty when the checker left the choice to run time.
	overload string
	binding  *functions.Overload
	// freshReceiver says that the first argument is a quantity that nothing else can read.
	freshReceiver bool
}

func (t *translation) function(name string, candidates []string) (*function, bool) {
	f := &function{name: name}
	if len(candidates) == 1 {
		f.overload = candidates[0]
	}
	bindings, err := t.functions[name].Bindings()
	if err != nil {
		return nil, false
	}
	for _, operator := range []string{f.overload, name} {
		if i := slices.IndexFunc(bindings, func(b *functions.Overload) bool { return b.Operator == operator }); i >= 0 {
			f.binding = bindings[i]
			return f, !f.binding.NonStrict
		}
	}
	return nil, false
}

func (f *function) call(r *Run, args ...Value) Value {
	if f.takesPattern() && args[0].boxed != nil {
		// With a constant pattern, the reference also takes a type or an optional for a string.
		if _, isText := args[0].text(); !isText {
			return r.giveUp()
		}
	}
	exported := make([]ref.Val, len(args))
	for i, arg := range args {
		exported[i] = r.export(arg)
	}
	if !r.tryCharge(f.costBefore(args)) {
		return Value{}
	}
	result := f.invoke(exported)
	r.tryCharge(f.costAfter(exported, result))
	return Of(result)
}

func (f *function) takesPattern() bool {
	return f.name == overloads.Matches || f.name == "find" || f.name == "findAll"
}

func (f *function) invoke(args []ref.Val) ref.Val {
	if i := slices.IndexFunc(args, types.IsError); i >= 0 {
		return args[i]
	}
	switch trait := f.binding.OperandTrait; {
	case trait != 0 && !args[0].Type().HasTrait(trait):
		if args[0].Type().HasTrait(traits.ReceiverType) {
			return args[0].(traits.Receiver).Receive(f.name, f.overload, args[1:])
		}
		return types.NoSuchOverloadErr()
	case len(args) == 1 && f.binding.Unary != nil:
		return f.binding.Unary(args[0])
	case len(args) == 2 && f.binding.Binary != nil:
		return f.binding.Binary(args[0], args[1])
	default:
		return f.binding.Function(args...)
	}
}
