// Package scope writes the resource rules that make up a module's Match.
package scope

import registrationv1 "k8s.io/api/admissionregistration/v1"

// Writes matches CREATE and UPDATE of the resources.
func Writes(group string, versions []string, resources ...string) registrationv1.NamedRuleWithOperations {
	return rule(group, versions, resources, registrationv1.Create, registrationv1.Update)
}

// Creates matches CREATE of the resources.
func Creates(group string, versions []string, resources ...string) registrationv1.NamedRuleWithOperations {
	return rule(group, versions, resources, registrationv1.Create)
}

// Updates matches UPDATE of the resources.
func Updates(group string, versions []string, resources ...string) registrationv1.NamedRuleWithOperations {
	return rule(group, versions, resources, registrationv1.Update)
}

// Of matches what any of the rules does.
func Of(rules ...registrationv1.NamedRuleWithOperations) registrationv1.MatchResources {
	return registrationv1.MatchResources{ResourceRules: rules}
}

func rule(group string, versions, resources []string, operations ...registrationv1.OperationType) registrationv1.NamedRuleWithOperations {
	return registrationv1.NamedRuleWithOperations{RuleWithOperations: registrationv1.RuleWithOperations{
		Operations: operations,
		Rule:       registrationv1.Rule{APIGroups: []string{group}, APIVersions: versions, Resources: resources},
	}}
}
