package installation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// suspensionKey names both the annotation that records a suspension and the condition that effects it.
const suspensionKey = "gavel.dev/breakglass"

// The reasons of a suspension's Events.
const (
	SuspensionStarted = "BreakglassStarted"
	SuspensionEnded   = "BreakglassEnded"
)

// Suspension is a time for which the API server does not call Gavel. The validating configuration's
// record is the one that counts, so that a change of mind is one write.
type Suspension struct {
	// Until is by the API server's clock.
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`
	// By is the user's name, if the API server told it.
	By string `json:"by,omitempty"`
}

// SuspensionOf returns the recorded suspension, which may be over, or nil. An unreadable record is over.
func SuspensionOf(configuration *Configuration) *Suspension {
	record, found := configuration.Annotations[suspensionKey]
	if !found {
		return nil
	}
	var suspension Suspension
	if json.Unmarshal([]byte(record), &suspension) != nil {
		return &Suspension{}
	}
	return &suspension
}

// ActiveAt is false for a nil suspension.
func (s *Suspension) ActiveAt(now time.Time) bool { return s != nil && now.Before(s.Until) }

// Suspend gives every webhook a match condition that is never true. A nil suspension takes it away.
func Suspend(configuration *Configuration, suspension *Suspension) {
	delete(configuration.Annotations, suspensionKey)
	if suspension != nil {
		record, _ := json.Marshal(suspension) // No Duration reaches the year 10000, the only failure.
		metav1.SetMetaDataAnnotation(&configuration.ObjectMeta, suspensionKey, string(record))
	}
	for i := range configuration.Webhooks {
		conditions := &configuration.Webhooks[i].MatchConditions
		at := slices.IndexFunc(*conditions, func(c registrationv1.MatchCondition) bool { return c.Name == suspensionKey })
		if suspension != nil && at < 0 {
			*conditions = append(*conditions, registrationv1.MatchCondition{Name: suspensionKey, Expression: "false"})
		} else if suspension == nil && at >= 0 {
			*conditions = slices.Delete(*conditions, at, at+1)
		}
	}
}

// Announce records an Event about a configuration. It goes in Gavel's namespace, which no webhook guards.
func Announce(ctx context.Context, events coreclient.EventsGetter, configuration *Configuration, reason, message string) error {
	namespace, now := configuration.Annotations[NamespaceAnnotation], metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: configuration.Name + "-breakglass-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: configuration.APIVersion, Kind: configuration.Kind, Name: configuration.Name, UID: configuration.UID,
			Namespace: namespace, // It must be the Event's, although the object has none.
		},
		Type: corev1.EventTypeNormal, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: "gavel"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if reason == SuspensionStarted {
		event.Type = corev1.EventTypeWarning
	}
	if _, err := events.Events(namespace).Create(ctx, event, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("recording an Event: %w", err)
	}
	return nil
}
