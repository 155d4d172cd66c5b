package installation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// The probe is a dry run that shows whether the API server can call Gavel. It creates an Event in
// Gavel's namespace, which a webhook of its own matches, whatever the rules are.
const (
	// ProbeName names both the Event and the webhook.
	ProbeName = "probe.gavel.dev"
	// ProbeLabel is what the webhook selects.
	ProbeLabel = "gavel.dev/probe"
)

// HasProbe tells whether the configuration has the probe's webhook.
func HasProbe(configuration *Configuration) bool {
	return slices.ContainsFunc(configuration.Webhooks, func(w registrationv1.MutatingWebhook) bool { return w.Name == ProbeName })
}

// CountWebhooks counts those that serve rules.
func CountWebhooks(configuration *Configuration) int {
	if HasProbe(configuration) {
		return len(configuration.Webhooks) - 1
	}
	return len(configuration.Webhooks)
}

// IsUnreachable tells a probe's failure to call the webhook from its failure to get that far.
func IsUnreachable(err error) bool {
	return err != nil && strings.Contains(err.Error(), fmt.Sprintf("failed calling webhook %q", ProbeName))
}

// Probe returns the API server's answer to the probe.
func Probe(ctx context.Context, events coreclient.EventsGetter, namespace string) error {
	_, err := events.Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: ProbeName, Labels: map[string]string{ProbeLabel: ""}},
		InvolvedObject: corev1.ObjectReference{Namespace: namespace},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}
