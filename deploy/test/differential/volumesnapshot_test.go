package differential

import (
	"encoding/json"
	"fmt"
	"testing"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func snapshotClass(name string, isDefault bool) json.RawMessage {
	return fmt.Appendf(nil, `{"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass", "driver": "disk",
		"metadata": {"name": %q, "annotations": {"snapshot.storage.kubernetes.io/is-default-class": "%v"}}}`, name, isDefault)
}

func TestDefaultClassIsFoundAmongMoreClassesThanOneFactHolds(t *testing.T) {
	engine := newServer(t, rule("volume-snapshot", ""))
	c := testCase{Object: snapshotClass("new", true)}
	for i := range 1500 {
		c.Facts = append(c.Facts, snapshotClass(fmt.Sprint("plain-", i), false))
	}
	c.expectFindings(t, c.decide(t, engine, gavelv1.Phase_PHASE_VALIDATE))

	c.Facts = append(c.Facts, snapshotClass("zinc", true))
	c.Errors, c.Says = []string{"metadata.annotations[snapshot.storage.kubernetes.io/is-default-class] Forbidden"}, []string{`"zinc"`}
	c.expectFindings(t, c.decide(t, engine, gavelv1.Phase_PHASE_VALIDATE))
}

func TestOnlyAStoredDefaultClassHoldsItsDriver(t *testing.T) {
	engine := newServer(t, rule("volume-snapshot", ""))
	measure := func(isDefault bool) []string {
		stored := testCase{Object: snapshotClass("gold", isDefault), Facts: []json.RawMessage{snapshotClass("rival", true)}}
		return claims(stored.decide(t, engine, gavelv1.Phase_PHASE_MEASURE))
	}
	expectSet(t, "a default's claims", measure(true), []string{"volumesnapshotclasses disk"})
	expectSet(t, "a plain class's claims", measure(false), nil)
}
