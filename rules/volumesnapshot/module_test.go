package volumesnapshot_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/gavel-policy/gavel/internal/moduletest"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules/volumesnapshot"
)

func TestCases(t *testing.T) { moduletest.Run(t, volumesnapshot.New()) }

func TestMistakesInSettingsNameTheirField(t *testing.T) {
	moduletest.ExpectRefused(t, volumesnapshot.New(), map[string]string{
		`{sourceVolumeMode: whileSet}`: "spec.settings.sourceVolumeMode",
	})
}

func snapshotClass(name string, isDefault bool) json.RawMessage {
	return fmt.Appendf(nil, `{"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass", "driver": "disk",
		"metadata": {"name": %q, "annotations": {"snapshot.storage.kubernetes.io/is-default-class": "%v"}}}`, name, isDefault)
}

func TestDefaultClassIsFoundAmongMoreClassesThanOneFactHolds(t *testing.T) {
	engine := moduletest.NewServer(t, volumesnapshot.New(), "")
	c := moduletest.Case{Object: snapshotClass("new", true)}
	for i := range 1500 {
		c.Facts = append(c.Facts, snapshotClass(fmt.Sprint("plain-", i), false))
	}
	c.Validate(t, engine)

	c.Facts = append(c.Facts, snapshotClass("zinc", true))
	c.Errors, c.Says = []string{"metadata.annotations[snapshot.storage.kubernetes.io/is-default-class] Forbidden"}, []string{`"zinc"`}
	c.Validate(t, engine)
}

func TestOnlyAStoredDefaultClassHoldsItsDriver(t *testing.T) {
	engine := moduletest.NewServer(t, volumesnapshot.New(), "")
	measure := func(isDefault bool) []string {
		stored := moduletest.Case{Object: snapshotClass("gold", isDefault), Facts: []json.RawMessage{snapshotClass("rival", true)}}
		return moduletest.Claims(stored.Decide(t, engine, gavelv1.Phase_PHASE_MEASURE).Decision)
	}
	moduletest.ExpectSet(t, "a default's claims", measure(true), []string{"volumesnapshotclasses disk"})
	moduletest.ExpectSet(t, "a plain class's claims", measure(false), nil)
}
