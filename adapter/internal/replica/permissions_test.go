package replica

import (
	"testing"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestTheInstallationNeedsNoPermissionForATeamsRead(t *testing.T) {
	description := &gavelv1.DescribeResponse{Reads: []*gavelv1.Read{
		{Subject: gavelv1.Read_SUBJECT_ACCESS}, {Subject: gavelv1.Read_SUBJECT_SCHEMA, Namespaced: true},
	}}
	if reads, _ := newReconciler(t).neededPermissions(t.Context(), description); len(reads) != 1 {
		t.Errorf("got %v", reads)
	}
}
