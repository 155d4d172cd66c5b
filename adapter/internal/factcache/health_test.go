package factcache

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

func TestACacheThatKeepsFailingHoldsUpReadinessOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		neverAnswering := roundTripper(func(*http.Request) (*http.Response, error) { return nil, errors.New("no answer") })
		source, err := New(&rest.Config{Transport: neverAnswering}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer source.Stop()
		source.SetReads([]*gavelv1.Read{{Kind: configMap}})
		if time.Sleep(readyWait - time.Second); source.Ready() == nil {
			t.Error("ready too early")
		}
		if time.Sleep(2 * time.Second); source.Ready() != nil {
			t.Error(source.Ready())
		}
		if fact := source.Lookup(t.Context(), all(configMap, "")); fact.GetUnavailable().GetReason() != gavelv1.Unavailable_REASON_NOT_SYNCED {
			t.Errorf("the cache answers %v", fact)
		}
	})
}
