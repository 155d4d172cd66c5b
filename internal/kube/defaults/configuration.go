package defaults

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func defaultConfiguration(part any) {
	switch p := part.(type) {
	case *corev1.Namespace:
		if p.Name != "" {
			metav1.SetMetaDataLabel(&p.ObjectMeta, corev1.LabelMetadataName, p.Name)
		}
		ifZero(&p.Status.Phase, corev1.NamespaceActive)
	case *corev1.Secret:
		defaultSecret(p)
	case *corev1.LimitRangeItem:
		if p.Type == corev1.LimitTypeContainer {
			fill(&p.Default, p.Max, anyResource)
			fill(&p.DefaultRequest, p.Default, anyResource)
			fill(&p.DefaultRequest, p.Min, anyResource)
		}
	case *rbacv1.RoleRef:
		ifZero(&p.APIGroup, rbacv1.GroupName)
	case *rbacv1.Subject:
		if p.Kind == rbacv1.UserKind || p.Kind == rbacv1.GroupKind {
			ifZero(&p.APIGroup, rbacv1.GroupName)
		}
	case *schedulingv1.PriorityClass:
		ifNil(&p.PreemptionPolicy, corev1.PreemptLowerPriority)
	case *apiextensionsv1.CustomResourceDefinition:
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(p)
	default:
		defaultAdmission(part)
	}
}

func defaultSecret(secret *corev1.Secret) {
	ifZero(&secret.Type, corev1.SecretTypeOpaque)
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, text := range secret.StringData {
		secret.Data[key] = []byte(text)
	}
	secret.StringData = nil
}

func defaultAdmission(part any) {
	switch p := part.(type) {
	case *registrationv1.ValidatingWebhook:
		ifNil(&p.FailurePolicy, registrationv1.Fail)
		ifNil(&p.TimeoutSeconds, 10)
		defaultMatching(&p.MatchPolicy, &p.NamespaceSelector, &p.ObjectSelector)
	case *registrationv1.MutatingWebhook:
		ifNil(&p.FailurePolicy, registrationv1.Fail)
		ifNil(&p.TimeoutSeconds, 10)
		ifNil(&p.ReinvocationPolicy, registrationv1.NeverReinvocationPolicy)
		defaultMatching(&p.MatchPolicy, &p.NamespaceSelector, &p.ObjectSelector)
	case *registrationv1.ValidatingAdmissionPolicySpec:
		ifNil(&p.FailurePolicy, registrationv1.Fail)
	case *registrationv1.MutatingAdmissionPolicySpec:
		ifNil(&p.FailurePolicy, registrationv1.Fail)
	case *registrationv1.MatchResources:
		defaultMatching(&p.MatchPolicy, &p.NamespaceSelector, &p.ObjectSelector)
	case *registrationv1.Rule:
		ifNil(&p.Scope, registrationv1.AllScopes)
	case *registrationv1.ServiceReference:
		ifNil(&p.Port, 443)
	}
}

func defaultMatching(policy **registrationv1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	ifNil(policy, registrationv1.Equivalent)
	ifNil(namespaces, metav1.LabelSelector{})
	ifNil(objects, metav1.LabelSelector{})
}
