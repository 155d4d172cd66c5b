package cel

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/gavel-policy/gavel/rules/internal/celenv"
)

// confine refuses what would reach outside a rule's namespace.
func (b *builder) confine(namespace string) {
	b.RefuseAuthorizer()
	for _, l := range b.lookups {
		if l.allNamespaces {
			b.addErrors(field.Forbidden(l.path.Child("allNamespaces"), "a NamespacedRule reads only its own namespace: leave this out"))
		}
		if l.namespace != nil && l.read.Namespace != namespace && !isRequestNamespace(l.namespace) {
			b.addErrors(field.Forbidden(l.path.Child("namespace"),
				fmt.Sprintf("a NamespacedRule reads only its own namespace: leave this out, or write '%s' or request.namespace", namespace)))
		}
		if l.read.Kind.GroupKind() == (schema.GroupKind{Kind: "Namespace"}) {
			b.addErrors(field.Forbidden(l.path.Child("kind"), "a NamespacedRule cannot look up a Namespace: read its own as namespaceObject"))
		}
	}
}

func isRequestNamespace(expression *celenv.Expression) bool {
	operand, name, named := celenv.Selection(expression.AST.NativeRep().Expr())
	return named && name == "namespace" && operand.AsIdent() == plugincel.RequestVarName
}
