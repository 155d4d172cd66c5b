package rules

import registrationv1 "k8s.io/api/admissionregistration/v1"

// Match builds a Rule's Match from resource rules. It matches what any of them does.
func Match(resourceRules ...registrationv1.NamedRuleWithOperations) registrationv1.MatchResources {
	return registrationv1.MatchResources{ResourceRules: resourceRules}
}

// Writes matches CREATE and UPDATE of the resources, which are plurals such as "pods" or "pods/resize".
func Writes(group string, versions []string, resources ...string) registrationv1.NamedRuleWithOperations {
	return resourceRule(group, versions, resources, registrationv1.Create, registrationv1.Update)
}

// Creates matches CREATE of the resources.
func Creates(group string, versions []string, resources ...string) registrationv1.NamedRuleWithOperations {
	return resourceRule(group, versions, resources, registrationv1.Create)
}

// Updates matches UPDATE of the resources.
func Updates(group string, versions []string, resources ...string) registrationv1.NamedRuleWithOperations {
	return resourceRule(group, versions, resources, registrationv1.Update)
}

// Deletes matches DELETE of the resources.
func Deletes(group string, versions []string, resources ...string) registrationv1.NamedRuleWithOperations {
	return resourceRule(group, versions, resources, registrationv1.Delete)
}

func resourceRule(group string, versions, resources []string, operations ...registrationv1.OperationType) registrationv1.NamedRuleWithOperations {
	return registrationv1.NamedRuleWithOperations{RuleWithOperations: registrationv1.RuleWithOperations{
		Operations: operations,
		Rule:       registrationv1.Rule{APIGroups: []string{group}, APIVersions: versions, Resources: resources},
	}}
}
