package adapter

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/register"
	"github.com/gavel-policy/gavel/clients/gavel"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

type neverAnswering struct{}

func (neverAnswering) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("no answer")
}

func TestARevisionThatWaitsForItsCachesIsNotReportedAsRegistered(t *testing.T) {
	a, err := New(Options{
		Server: struct{ gavel.Decider }{}, Cluster: &rest.Config{Transport: neverAnswering{}}, Namespace: "gavel",
		Registration: &Registration{URL: "https://localhost"},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer a.source.Stop()
	earlier := &register.Plan{Fingerprint: "earlier"}
	a.member.plan, a.member.plannedRevision = earlier, "r1"
	description := &gavelv1.DescribeResponse{Revision: "r2", Reads: []*gavelv1.Read{{Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "ConfigMap"}}}}
	a.follower.adopt(description)
	a.follower.state.Store(&serverState{description: description})

	want, err := a.member.want(t.Context())
	if want.Plan != earlier || !errors.Is(err, errNotRegistered) || !strings.Contains(err.Error(), "ConfigMap") {
		t.Errorf("got the plan %v and %v", want.Plan, err)
	}
}
