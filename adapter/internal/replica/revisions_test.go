package replica

import (
	"context"
	"errors"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

type describer struct {
	gavel.Decider
	revision string
	err      error
}

func (d *describer) Describe(context.Context, *gavelv1.DescribeRequest) (*gavelv1.DescribeResponse, error) {
	return &gavelv1.DescribeResponse{Revision: d.revision}, d.err
}

func TestARevisionIsPreparedForOnceBeforeItIsSeenAndOutlastsAnOutage(t *testing.T) {
	server, w := &describer{revision: "r1"}, NewRevisionWatcher(zap.NewNop(), nil)
	w.Client = gavel.NewClient(server, nil)
	var prepared []string
	w.Prepare = func(next *gavelv1.DescribeResponse) { prepared = append(prepared, w.Revision()+">"+next.GetRevision()) }
	catchUp := func(stale, want string) {
		t.Helper()
		if err := w.CatchUp(t.Context(), stale); w.Revision() != want || (err == nil) != (server.err == nil) {
			t.Fatalf("got %s and %v, want %s", w.Revision(), err, want)
		}
	}
	catchUp("", "r1")
	catchUp("r1", "r1")
	server.revision = "r2"
	catchUp("", "r1") // Another caller has already replaced that revision.
	catchUp("r1", "r2")
	server.err = errors.New("down")
	catchUp("r2", "r2")
	if _, err := w.latest(); err == nil || !slices.Equal(prepared, []string{">r1", "r1>r2"}) {
		t.Errorf("got %v, after preparing for %v", err, prepared)
	}
}
