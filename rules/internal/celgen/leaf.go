package celgen

import (
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
)

var (
	integers = []string{"0", "0", "1", "1", "2", "3", "-1", "7", "300", "9007199254740992", "9007199254740993", "9223372036854775807", "-9223372036854775808"}
	doubles  = []string{"0.0", "-0.0", "1.0", "2.0", "0.5", "-1.5", "9007199254740992.0", "9223372036854775808.0", "1e308"}
	texts    = []string{
		"", "a", "a", "b", "s", "m", "ab", "A-z@[`{", "a/b/c", "/", " a\n", "é", "İıß", "日本語", "😀", "\ufffd", "1", "-1", "true", "%s", "%d and %s",
		"^a", "a+$", "[a-z]*", "(", "(?i)AB", "a|b", "1Gi", "0.25Gi", "500m", "1.5", "100000000000000000000", "10.0.0.1", "10.0.0.0/8", "::1",
		"1.2.3", "https://example.com/a?b=c", "1h", "2024-02-29T12:00:00Z", "UTC", "dns1123Label",
		strings.Repeat("ab/", 150), strings.Repeat("é", 200), strings.Repeat("1", 300),
	}
	// fields are those of Object, by the type that they usually hold.
	fields = map[string]string{"bool": "b", "int": "i", "double": "d", "string": "s", "list": "l", "map": "m"}
	// parsed makes the library's types from text that suits them.
	parsed = map[string][]string{
		"kubernetes.Quantity":       {"quantity('1')", "quantity('0.25Gi')", "quantity('1.5')", "quantity('1e30')", "quantity(object.q)", "quantity('1').add(1)"},
		"kubernetes.URL":            {"url('https://example.com:80/a?b=c')"},
		"kubernetes.Semver":         {"semver('1.2.3')", "semver('2.0.0')"},
		"kubernetes.NamedFormat":    {"format.dns1123Label()", "format.uuid()"},
		"net.IP":                    {"ip('10.0.0.1')", "ip('::1')"},
		"net.CIDR":                  {"cidr('10.0.0.0/8')", "cidr('::/0')"},
		"google.protobuf.Duration":  {"duration('1h')", "duration('-2540400h')"},
		"google.protobuf.Timestamp": {"timestamp('2024-02-29T12:00:00Z')", "timestamp('9999-12-31T23:59:59Z')"},
		"bytes":                     {"b''", "b'a'", `b'\xff'`, "bytes(object.s)"},
		"uint":                      {"0u", "1u", "2u", "9007199254740993u", "18446744073709551615u"},
		"type":                      {"int", "string", "list", "map", "null_type", "type(object.x)"},
		"null_type":                 {"null"},
		"bool":                      {"true", "false"},
		"int":                       integers,
		"double":                    append([]string{"double('NaN')", "double('Inf')"}, doubles...),
	}
)

func (g *Generator) field() string {
	return pick(g.random, "b", "i", "d", "s", "l", "m", "m", "x", "n", "ls", "missing")
}

func (g *Generator) leaf(want *types.Type) string {
	if len(g.locals) > 0 && g.random.IntN(2) == 0 {
		for range 3 {
			if local := pick(g.random, g.locals...); local.IsExactType(want) {
				return local.text
			}
		}
		if g.random.IntN(3) == 0 {
			return "dyn(" + pick(g.random, g.locals...).text + ")"
		}
	}
	switch roll := g.random.IntN(20); {
	case roll == 0 && len(g.Names) > 0:
		return pick(g.random, g.Names...)
	case roll == 1 || want.Kind() == types.DynKind && roll < 12:
		return g.path(types.DynType)
	case roll < 10 && fields[want.TypeName()] != "":
		return g.path(want)
	default:
		return g.literal(want)
	}
}

func (g *Generator) path(want *types.Type) string {
	path := pick(g.random, g.Roots...) + pick(g.random, "", "", "", "", ".m")
	field, usual := fields[want.TypeName()]
	if !usual {
		return path + pick(g.random, "", "."+g.field(), "."+g.field(), "['"+g.field()+"']", ".l[0]")
	}
	if want.Kind() == types.ListKind {
		field += fields[want.Parameters()[0].TypeName()]
	}
	return path + "." + field
}

func (g *Generator) literal(want *types.Type) string {
	switch {
	case want.Kind() == types.StringKind:
		return strconv.Quote(pick(g.random, texts...))
	case want.Kind() == types.ListKind:
		return g.listLiteral(want.Parameters()[0], 0)
	case want.Kind() == types.MapKind:
		return g.mapLiteral(want, 0)
	case isOptional(want):
		return pick(g.random, "optional.none()", "optional.of("+g.leaf(want.Parameters()[0])+")", pick(g.random, g.Roots...)+".?"+g.field())
	case parsed[want.TypeName()] != nil:
		return pick(g.random, parsed[want.TypeName()]...)
	default:
		return "dyn(" + g.literal(pick(g.random, g.Type(), types.NullType)) + ")"
	}
}
