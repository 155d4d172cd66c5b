package installation

import (
	"slices"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestASuspensionIsRecordedOnceAndTakenAwayAlone(t *testing.T) {
	theirs := registrationv1.MatchCondition{Name: "platform", Expression: "true"}
	configuration := &Configuration{Webhooks: []registrationv1.MutatingWebhook{{MatchConditions: []registrationv1.MatchCondition{theirs}}}}
	until := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for range 2 {
		Suspend(configuration, &Suspension{Until: until, Reason: "outage"})
	}
	want := []registrationv1.MatchCondition{theirs, {Name: "gavel.dev/breakglass", Expression: "false"}}
	if got := configuration.Webhooks[0].MatchConditions; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if got := SuspensionOf(configuration); !got.ActiveAt(until.Add(-time.Second)) || got.ActiveAt(until) || got.Reason != "outage" {
		t.Errorf("got %+v", got)
	}
	Suspend(configuration, nil)
	if got := configuration.Webhooks[0].MatchConditions; !slices.Equal(got, want[:1]) || SuspensionOf(configuration) != nil {
		t.Errorf("left %v and %v", got, configuration.Annotations)
	}
}

func TestAnUnreadableSuspensionIsOver(t *testing.T) {
	configuration := &Configuration{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{suspensionKey: "for ever"}}}
	if got := SuspensionOf(configuration); got == nil || got.ActiveAt(time.Now()) {
		t.Errorf("got %+v, want one that a replica will take away", got)
	}
}
