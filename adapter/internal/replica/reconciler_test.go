package replica

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/certs"
	"github.com/gavel-policy/gavel/adapter/internal/factcache"
	"github.com/gavel-policy/gavel/adapter/internal/register"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

type neverAnswering struct{}

func (neverAnswering) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("no answer")
}

func newReconciler(t *testing.T) *Reconciler {
	config, logger := &rest.Config{Transport: neverAnswering{}}, zap.NewNop()
	caches, err := factcache.New(config, factcache.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(caches.Stop)
	issuer := certs.Issuer{Hosts: []string{"localhost"}, Lifetime: time.Hour, CALifetime: time.Hour}
	r, err := NewReconciler(Options{
		Config: config, Client: kubernetes.NewForConfigOrDie(config), Namespace: "gavel", Endpoint: &register.Endpoint{URL: "https://localhost"},
		Revisions: NewRevisionWatcher(logger, nil), Caches: caches, Logger: logger, Quotas: func() installation.QuotaState { return "" },
		Certificates: certs.NewManager(certs.Options{Source: certs.SelfMade(issuer), Logger: logger}),
	})
	if err == nil {
		err = r.options.Certificates.Load(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestRegistrationCountsForReadinessOnlyUntilItHasBeenInOrder(t *testing.T) {
	r := newReconciler(t)
	for _, step := range []struct{ server, registration, want error }{
		{errNotAsked, nil, errNotAsked},
		{nil, errNotRegistered, errNotRegistered},
		{nil, register.ErrPartlyRegistered, nil},
		{nil, errNotRegistered, nil},
		{errNotAsked, nil, errNotAsked},
	} {
		r.options.Revisions.state.Store(&serverState{err: step.server})
		if r.setRegistered(step.registration); !errors.Is(r.Ready(), step.want) {
			t.Errorf("%+v: got %v", step, r.Ready())
		}
	}
}

func TestARevisionThatWaitsForItsCachesIsNotReportedAsRegistered(t *testing.T) {
	r := newReconciler(t)
	earlier := &register.Plan{Fingerprint: "earlier"}
	r.plan, r.plannedRevision = earlier, "r1"
	description := &gavelv1.DescribeResponse{Revision: "r2", Reads: []*gavelv1.Read{{Kind: &gavelv1.Kind{ApiVersion: "v1", Kind: "ConfigMap"}}}}
	r.options.Caches.SetReads(description.GetReads())
	r.options.Revisions.state.Store(&serverState{description: description})

	want, err := r.desired(t.Context())
	if want.Plan != earlier || !errors.Is(err, errNotRegistered) || !strings.Contains(err.Error(), "ConfigMap") {
		t.Errorf("got the plan %v and %v", want.Plan, err)
	}
}
