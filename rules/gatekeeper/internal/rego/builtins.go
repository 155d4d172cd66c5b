package rego

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

const (
	usesNetwork = "it uses the network"
	loadsSchema = "a $ref in a schema can reach outside the process"
	signs       = "a signature may be random"
	readsClock  = "it reads the real clock"
)

// refused says why a decision that calls a built-in could not be replayed.
var refused = map[string]string{
	"http.send":          usesNetwork,
	"net.lookup_ip_addr": usesNetwork,
	"external_data":      usesNetwork,

	"json.match_schema":  loadsSchema,
	"json.verify_schema": loadsSchema,

	"io.jwt.encode_sign":     signs,
	"io.jwt.encode_sign_raw": signs,

	"crypto.x509.parse_and_verify_certificates":              readsClock,
	"crypto.x509.parse_and_verify_certificates_with_options": readsClock,
}

// replayable are those of OPA's nondeterministic built-ins that get their time and their randomness from the
// request. The runtime is empty. Any other is refused, so that a new release of OPA cannot add one unnoticed.
var replayable = []string{"time.now_ns", "io.jwt.decode_verify", "rand.intn", "uuid.rfc4122", "opa.runtime"}

func isRefused(builtin *ast.Builtin) bool {
	return refused[builtin.Name] != "" || builtin.Nondeterministic && !slices.Contains(replayable, builtin.Name)
}

func capabilitiesOf(version ast.RegoVersion) *ast.Capabilities {
	fixLocalZone()
	limitGenerators()
	capabilities := ast.CapabilitiesForThisVersion(ast.CapabilitiesRegoVersion(version))
	capabilities.Builtins, capabilities.AllowNet = slices.DeleteFunc(capabilities.Builtins, isRefused), []string{}
	return capabilities
}

// explainRefusal rewords the compiler's message for a built-in that it was not given.
func explainRefusal(message string) string {
	name, undefined := strings.CutPrefix(message, "undefined function ")
	why := refused[name]
	if why == "" && ast.BuiltinMap[name] != nil {
		why = "its result may differ from one call to the next"
	}
	if !undefined || why == "" {
		return message
	}
	return fmt.Sprintf("%s is not supported: %s, so a decision could not be replayed", name, why)
}

// fixLocalZone makes the zone "Local" UTC, as it is in Gatekeeper's image, whatever the host's.
var fixLocalZone = sync.OnceFunc(func() {
	for _, builtin := range []*ast.Builtin{ast.Format, ast.Date, ast.Clock, ast.Weekday, ast.AddDate, ast.Diff} {
		original := topdown.GetBuiltin(builtin.Name)
		topdown.RegisterBuiltinFunc(builtin.Name, func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			operands = slices.Clone(operands)
			for i, operand := range operands[:builtin.Decl.Arity()] {
				if zoned, isArray := operand.Value.(*ast.Array); isArray && zoned.Len() > 1 && zoned.Elem(1).Equal(ast.StringTerm("Local")) {
					zoned = zoned.Copy()
					zoned.Set(1, ast.StringTerm("UTC"))
					operands[i] = ast.NewTerm(zoned)
				}
			}
			return original(call, operands, yield)
		})
	}
})
