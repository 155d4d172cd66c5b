package library

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"math"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/gavel-policy/gavel/rules/internal/celenv"
	"github.com/gavel-policy/gavel/rules/internal/fastcel"
)

var (
	oneString = []*cel.Type{cel.StringType}
	anyList   = cel.ListType(cel.DynType)
)

// valueFunctions are given arguments of the types that they declare: cel-go sees to that.
var valueFunctions = []function{
	{names: []string{fastcel.AsOptional}, args: []*cel.Type{cel.DynType}, result: cel.OptionalType(cel.DynType), call: asOptional, pure: true},
	digest("md5", md5.New), digest("sha1", sha1.New), digest("sha256", sha256.New),
	{names: prefixed("user", "parseServiceAccount"), args: oneString, result: cel.MapType(cel.StringType, cel.StringType), call: parseServiceAccount},
	{names: []string{"math.round"}, args: []*cel.Type{cel.DoubleType, cel.IntType}, result: cel.DoubleType, call: round},
	{names: []string{"time.truncate"}, args: []*cel.Type{cel.TimestampType, cel.DurationType}, result: cel.TimestampType, call: truncate, pure: true},
	{names: []string{"time.toCron"}, args: []*cel.Type{cel.TimestampType}, result: cel.StringType, call: toCron, pure: true},
	{
		names: prefixed("transform", "listObjToMap"), args: []*cel.Type{anyList, anyList, cel.StringType, cel.StringType},
		result: cel.MapType(cel.StringType, cel.DynType), call: listsToMap, surcharge: func(args []ref.Val) float64 { return float64(length(args[0])) },
	},
}

func prefixed(prefix, name string) []string { return []string{name, prefix + "." + name} }

func length(value ref.Val) types.Int {
	if list, isList := value.(traits.Lister); isList {
		return list.Size().(types.Int)
	}
	return 0
}

func asOptional(args ...ref.Val) ref.Val {
	if _, is := args[0].(*types.Optional); is {
		return args[0]
	}
	return types.OptionalOf(args[0])
}

func digest(name string, start func() hash.Hash) function {
	return function{names: prefixed("hash", name), args: oneString, result: cel.StringType, pure: true, call: func(args ...ref.Val) ref.Val {
		sum := start()
		sum.Write([]byte(bytesOf(args[0])))
		return types.String(hex.EncodeToString(sum.Sum(nil)))
	}}
}

func parseServiceAccount(args ...ref.Val) ref.Val {
	rest, isAccount := strings.CutPrefix(bytesOf(args[0]), serviceaccount.ServiceAccountUsernamePrefix)
	namespace, name, hasBoth := strings.Cut(rest, serviceaccount.ServiceAccountUsernameSeparator)
	if !isAccount || !hasBoth {
		namespace, name = "", ""
	}
	return celenv.Ordered(map[string]any{"Namespace": namespace, "Name": name})
}

func round(args ...ref.Val) ref.Val {
	scale := math.Pow(10, float64(args[1].(types.Int)))
	return types.Double(math.Round(float64(args[0].(types.Double))*scale) / scale)
}

func truncate(args ...ref.Val) ref.Val {
	return types.Timestamp{Time: args[0].(types.Timestamp).Truncate(args[1].(types.Duration).Duration)}
}

func toCron(args ...ref.Val) ref.Val {
	t := args[0].(types.Timestamp)
	return types.String(fmt.Sprintf("%d %d %d %d %d", t.Minute(), t.Hour(), t.Day(), t.Month(), t.Weekday()))
}

func listsToMap(args ...ref.Val) ref.Val {
	count := length(args[0])
	if count != length(args[1]) {
		return types.NewErr("listObjToMap: the lists have %d and %d items", count, length(args[1]))
	}
	member := func(list ref.Val, i types.Int, key ref.Val) ref.Val {
		if item, isMap := list.(traits.Lister).Get(i).(traits.Mapper); isMap {
			return item.Get(key)
		}
		return types.NewErr("listObjToMap: item %d is no map", i)
	}
	members := map[string]any{}
	for i := range count {
		key, value := member(args[0], i, args[2]), member(args[1], i, args[3])
		text, isText := key.(types.String)
		switch {
		case !isText:
			return types.ValOrErr(key, "listObjToMap: the key of item %d is no string", i)
		case types.IsError(value):
			return value
		}
		members[string(text)] = value
	}
	return celenv.Ordered(members)
}
