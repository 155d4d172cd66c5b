package informers

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
)

var widgets = factquery.Scope{Kind: schema.GroupVersionKind{Version: "v1", Kind: "Widget"}}

// apiServer serves widgets in memory, so that a test can break a watch at a chosen time on a fake clock.
type apiServer struct {
	*testing.T
	factory *Factory

	mu sync.Mutex
	// objects are the versions of the widgets, by name.
	objects      map[string]int
	version      int
	watches      map[*io.PipeWriter]bool
	lists        int
	stallWatches bool
	expireOnce   bool
	events       []string
}

func withServer(t *testing.T, test func(*apiServer)) {
	synctest.Test(t, func(t *testing.T) {
		s := &apiServer{T: t, objects: map[string]int{"a": 1, "b": 2}, version: 2, watches: map[*io.PipeWriter]bool{}}
		client, err := kubeclient.New(&rest.Config{Transport: s, QPS: -1})
		if err != nil {
			t.Fatal(err)
		}
		s.factory = NewFactory(client, zap.NewNop())
		defer s.factory.Stop()
		test(s)
	})
}

func widget(name string, version int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":"%d"},"size":9007199254740993,"colour":"red"}`, name, version)
}

func (s *apiServer) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	body := `{"groupVersion":"v1","resources":[{"name":"widgets","kind":"Widget"}]}`
	switch query := request.URL.Query(); {
	case query.Has("watch") && s.stallWatches:
		s.mu.Unlock()
		defer s.mu.Lock()
		<-request.Context().Done()
		return nil, request.Context().Err()
	case query.Has("watch"):
		reader, writer := io.Pipe()
		s.watches[writer], response.Body = true, reader
		context.AfterFunc(request.Context(), func() {
			s.do(func() { delete(s.watches, writer) })
			writer.CloseWithError(request.Context().Err())
		})
		return response, nil
	case query.Has("continue"):
		response.StatusCode, body = http.StatusGone, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":410,"reason":"Expired","metadata":{"continue":"rest"}}`
	case query.Has("limit") && s.expireOnce:
		s.expireOnce, body = false, `{"metadata":{"continue":"old"},"items":[`+widget("gone", 1)+`]}`
	case query.Has("limit"):
		var items []string
		for _, name := range slices.Sorted(maps.Keys(s.objects)) {
			items = append(items, widget(name, s.objects[name]))
		}
		s.lists, body = s.lists+1, fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"items":[%s]}`, s.version, strings.Join(items, ","))
	}
	response.Body = io.NopCloser(strings.NewReader(body))
	return response, nil
}

func (s *apiServer) do(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// eachWatch acts on the open watches, and waits for what follows at once.
func (s *apiServer) eachWatch(act func(*io.PipeWriter)) {
	var open []*io.PipeWriter
	s.do(func() { open = slices.Collect(maps.Keys(s.watches)) })
	for _, writer := range open {
		act(writer)
	}
	synctest.Wait()
}

func (s *apiServer) put(name string) {
	s.do(func() { s.version++; s.objects[name] = s.version })
	s.eachWatch(func(w *io.PipeWriter) { fmt.Fprintf(w, `{"type":"MODIFIED","object":%s}`, widget(name, s.version)) })
}

func (s *apiServer) subscribe(ctx context.Context, spec Spec) {
	go s.factory.Subscribe(ctx, spec, func(e Event[Object]) {
		s.do(func() { s.events = append(s.events, string(e.Type)+" "+e.Object.Name) })
	})
}

// want checks the open watches, and the events since the last call.
func (s *apiServer) want(watches int, events ...string) {
	s.Helper()
	synctest.Wait()
	s.do(func() {
		s.Helper()
		if slices.Sort(s.events); len(s.watches) != watches || !slices.Equal(s.events, events) {
			s.Errorf("got %d watches and %q, want %d and %q", len(s.watches), s.events, watches, events)
		}
		s.events = nil
	})
}

func (s *apiServer) wantState(informer *Informer, want State, lists int) {
	s.Helper()
	synctest.Wait()
	got := informer.Status()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got.State != want || (got.Store != nil) != (want == Synced) || s.lists != lists {
		s.Fatalf("got %+v after %d lists, want %s after %d", got, s.lists, want, lists)
	}
}

func TestALostWatchIsNotServedAndWhatItMissedIsReported(t *testing.T) {
	for name, lose := range map[string]func(*io.PipeWriter){
		"a broken connection": func(w *io.PipeWriter) { w.CloseWithError(io.ErrUnexpectedEOF) },
		"an error event":      func(w *io.PipeWriter) { fmt.Fprint(w, `{"type":"ERROR","object":{"code":410,"reason":"Expired"}}`) },
		"an immediate end":    func(w *io.PipeWriter) { w.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(s *apiServer) {
				informer := s.factory.SetCaches([]Spec{{Scope: widgets}})[0]
				s.subscribe(s.Context(), Spec{Scope: widgets, MetadataOnly: true})
				s.want(1, "ADDED a", "ADDED b")
				s.eachWatch(lose)
				s.wantState(informer, Syncing, 1)
				s.do(func() { delete(s.objects, "a") })
				s.put("c")
				time.Sleep(2 * minBackoff)
				s.wantState(informer, Synced, 2)
				s.want(1, "ADDED c", "DELETED a")
				if informer.Status().Store.Get(factquery.Key{Name: "a"}) != nil {
					s.Error("a deleted object is served")
				}
			})
		})
	}
}

func TestAWatchIsRenewedWithoutAListButOnlyPromptly(t *testing.T) {
	withServer(t, func(s *apiServer) {
		informer := s.factory.SetCaches([]Spec{{Scope: widgets}})[0]
		end := func() {
			time.Sleep(time.Minute)
			s.eachWatch(func(w *io.PipeWriter) { w.Close() })
			time.Sleep(renewalGrace)
		}
		end()
		s.wantState(informer, Synced, 1)
		s.do(func() { s.stallWatches = true })
		end()
		s.wantState(informer, Syncing, 1)
		// A list with no watch behind it is not served either.
		time.Sleep(time.Second)
		s.wantState(informer, Syncing, 2)
	})
}

func TestAListWhoseTokenExpiresStartsAgain(t *testing.T) {
	withServer(t, func(s *apiServer) {
		s.expireOnce = true
		informer := s.factory.SetCaches([]Spec{{Scope: widgets}})[0]
		time.Sleep(2 * minBackoff)
		s.wantState(informer, Synced, 1)
		if objects, _ := informer.Status().Store.Size(); objects != 2 {
			s.Errorf("got %d objects", objects)
		}
	})
}

func TestASubscriptionMovesToACacheAndBack(t *testing.T) {
	withServer(t, func(s *apiServer) {
		ctx, unsubscribe := context.WithCancel(s.Context())
		s.subscribe(ctx, Spec{Scope: widgets, MetadataOnly: true})
		s.want(1, "ADDED a", "ADDED b")
		s.do(func() { delete(s.objects, "b") })
		s.factory.SetCaches([]Spec{{Scope: widgets}})
		s.want(1, "DELETED b")
		s.put("a")
		s.want(1, "MODIFIED a")
		s.factory.SetCaches(nil)
		s.want(1)
		unsubscribe()
		s.want(0)
	})
}

func TestOnlySubscribersSeeWholeObjects(t *testing.T) {
	for whole, watches := range map[bool]int{true: 1, false: 2} {
		withServer(t, func(s *apiServer) {
			informer := s.factory.SetCaches([]Spec{{Scope: widgets, Fields: factquery.Projection{{"size"}}, Whole: whole}})[0]
			var seen string
			go s.factory.Subscribe(s.Context(), Spec{Scope: widgets}, func(e Event[Object]) { seen = e.Object.JSON })
			s.want(watches)
			fact := informer.Status().Store.Get(factquery.Key{Name: "a"}).JSON()
			if !strings.Contains(seen, "red") || strings.Contains(fact, "red") || !strings.Contains(fact, "9007199254740993") {
				s.Errorf("the subscriber saw %s, and the cache has %s", seen, fact)
			}
		})
	}
}
