package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/internal/kube/factquery"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// cause is why the API server was asked.
type cause string

const (
	causeFresh      cause = "fresh"
	causeMiss       cause = "miss"
	causeUndeclared cause = "undeclared"
	causeNotServed  cause = "not_served"
	causeSchema     cause = "schema"
	causeAccess     cause = "access"
)

func named(kind schema.GroupVersionKind, name string) *gavelv1.ObjectQuery {
	return &gavelv1.ObjectQuery{
		Kind:   &gavelv1.Kind{ApiVersion: kind.GroupVersion().String(), Kind: kind.Kind},
		Filter: &gavelv1.ObjectQuery_Name{Name: name},
	}
}

// readLive answers a query from the API server.
func (s *Source) readLive(ctx context.Context, query *gavelv1.ObjectQuery, keep factquery.Projection, why cause) (*gavelv1.Objects, error) {
	asked := scopeOf(query)
	if why != causeFresh && s.standIns.Wait(ctx) != nil {
		return nil, factquery.Errorf(gavelv1.Unavailable_REASON_NOT_SYNCED,
			"caches not synchronized: no time is left for a live read of %s", factquery.KindName(asked.kind))
	}
	s.metrics.liveReads.WithLabelValues(string(why)).Inc()
	at, err := s.api.resource(ctx, asked.kind)
	if err != nil {
		return nil, err
	}
	if !at.namespaced {
		asked.namespace = ""
	}
	_, byName := query.GetFilter().(*gavelv1.ObjectQuery_Name)
	var item *factquery.Item
	switch {
	case byName && !isSegment(asked.name), asked.namespace != "" && !isSegment(asked.namespace):
	case byName && (asked.namespace != "" || !at.namespaced):
		if item, err = s.api.get(ctx, at, factquery.Key{Namespace: asked.namespace, Name: asked.name}, keep); err != nil {
			return nil, err
		}
	default:
		return s.listLive(ctx, query, &feed{api: s.api, resource: at, scope: asked, keep: keep})
	}
	return factquery.Answer(at.kind, !at.namespaced, factquery.Only(item))
}

// listLive keeps only the objects that the query selects, and stops once they are too many.
func (s *Source) listLive(ctx context.Context, query *gavelv1.ObjectQuery, objects *feed) (*gavelv1.Objects, error) {
	selected, err := s.selectedNamespace(ctx, query)
	if err != nil {
		return nil, err
	}
	at := objects.resource
	sieve := factquery.NewStore(at.kind, at.namespaced)
	if _, err := sieve.Find(query, selected); err != nil {
		return nil, err // The query itself is wrong.
	}
	var listErr, sieveErr error
	answer, err := factquery.Answer(at.kind, !at.namespaced, func(yield func(*factquery.Item) bool) {
		listErr = objects.list(ctx, func(item *factquery.Item) bool {
			sieve.Put(item)
			defer sieve.Delete(item.Key)
			var passed *gavelv1.Objects
			passed, sieveErr = sieve.Find(query, selected)
			return sieveErr == nil && (len(passed.GetItems()) == 0 || yield(item))
		})
	})
	return answer, cmp.Or(listErr, sieveErr, err)
}

var accessReviewKind = authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview")

type accessReview struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Spec       jsontext.Value `json:"spec"`
	Status     jsontext.Value `json:"status,omitzero"`
}

func (s *Source) reviewAccess(ctx context.Context, spec *gavelv1.Object) (*gavelv1.Objects, error) {
	if s.options.ReadOnly {
		return nil, factquery.Errorf(gavelv1.Unavailable_REASON_NOT_SUPPLIED, "a read-only client makes no access reviews")
	}
	review := accessReview{APIVersion: accessReviewKind.GroupVersion().String(), Kind: accessReviewKind.Kind, Spec: jsontext.Value(spec.GetJson())}
	body, err := json.Marshal(review)
	if err != nil {
		return nil, fmt.Errorf("encoding an access review: %w", err)
	}
	s.metrics.liveReads.WithLabelValues(string(causeAccess)).Inc()
	request := s.api.client.Post().AbsPath(versionPath(accessReviewKind), "subjectaccessreviews").Body(body)
	if err := decode(ctx, request, &review); err != nil {
		return nil, failure("creating", accessReviewKind, err)
	}
	return &gavelv1.Objects{Items: []*gavelv1.Object{gavelv1.JSONObject(string(review.Status))}, ClusterScoped: true}, nil
}
