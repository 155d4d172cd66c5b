// Package gatekeeper runs the policies of OPA Gatekeeper as they are written: ConstraintTemplates and their
// Constraints, mutators and ExpansionTemplates, with a Config and SyncSets. It also runs gator's Suites.
package gatekeeper

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/rules"
)

// domain ends each of Gatekeeper's API groups.
const domain = "gatekeeper.sh"

type language struct{ templates templateCache }

// New returns the module.
func New() rules.Language { return &language{} }

func (*language) Name() string { return "gatekeeper" }

func (*language) Compile(rules.Settings) (*rules.Rule, error) {
	return nil, errors.New("write a ConstraintTemplate and its Constraints as documents of their own, not as a Rule")
}

// Owns leaves out the operator's group, whose objects install Gatekeeper and are no policies.
func (*language) Owns(kind schema.GroupVersionKind) bool {
	return strings.HasSuffix(kind.Group, domain) && kind.Group != "operator."+domain || kind.Kind == templateKind
}

func (*language) Resources() []schema.GroupResource {
	return []schema.GroupResource{
		{Group: "templates." + domain, Resource: "constrainttemplates"}, {Group: "constraints." + domain, Resource: "*"},
		{Group: "config." + domain, Resource: "configs"}, {Group: "syncset." + domain, Resource: "syncsets"},
		{Group: "mutations." + domain, Resource: "*"}, {Group: "expansion." + domain, Resource: "*"},
	}
}

func (g *language) CompileDocuments(objects []*rules.Object, environment rules.Environment) rules.Compiled {
	at := admissionPoint
	if environment.Audit {
		at = auditPoint
	}
	return newLoader(environment, at).load(objects, &g.templates)
}
