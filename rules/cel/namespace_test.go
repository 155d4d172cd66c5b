package cel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gavel-policy/gavel/rules"
	"github.com/gavel-policy/gavel/rules/cel"
)

func TestNamespacedRuleStaysInItsNamespace(t *testing.T) {
	lookups := func(count int, kind, rest string) string {
		return "{lookups: [" + numbered(count, "{name: l#, kind: {apiVersion: v1, kind: "+kind+"}, byLabels: object.metadata.labels, "+rest+"},") + "], validations: [{expression: 'true'}]}"
	}
	for name, c := range map[string]struct{ settings, want string }{
		"its own by default":   {lookups(8, "Pod", ""), ""},
		"its own by name":      {lookups(1, "Pod", `namespace: "'shop'"`), ""},
		"the request's":        {lookups(1, "Pod", "namespace: request.namespace"), ""},
		"namespaceObject":      {validating("namespaceObject.metadata.name != ''"), ""},
		"all namespaces":       {lookups(1, "Pod", "allNamespaces: true"), "spec.settings.lookups[0].allNamespaces: Forbidden"},
		"another namespace":    {lookups(1, "Pod", `namespace: "'bank'"`), "lookups[0].namespace: Forbidden: a NamespacedRule reads only its own namespace: leave this out, or write 'shop'"},
		"a computed namespace": {lookups(1, "Pod", "namespace: object.namespace"), "lookups[0].namespace: Forbidden"},
		"the request's name":   {lookups(1, "Pod", "namespace: request.name"), "lookups[0].namespace: Forbidden"},
		"a Namespace":          {lookups(1, "Namespace", ""), "lookups[0].kind: Forbidden: a NamespacedRule cannot look up a Namespace: read its own as namespaceObject"},
		"nine lookups":         {lookups(9, "Pod", ""), "spec.settings.lookups: Forbidden: there are 9 lookups, and the limit is 8"},
		"the authorizer":       {validating("authorizer.path('/').check('get').allowed()"), "validations[0].expression"},
		"behind a dot":         {validating("[1].all(authorizer, .authorizer.requestResource.check('get').allowed())"), "cannot use authorizer"},
	} {
		t.Run(name, func(t *testing.T) {
			settings := rules.Settings{Values: parse(t, c.settings), Match: pods}
			if _, err := cel.New().Compile(settings); err != nil {
				t.Fatalf("as a Rule: %v", err)
			}
			settings.Namespace = "shop"
			if _, err := cel.New().Compile(settings); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
