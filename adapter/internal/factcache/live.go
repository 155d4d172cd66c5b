package factcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gavel-policy/gavel/adapter/internal/informers"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// cause is why the API server was asked.
type cause string

const (
	causeFresh      cause = "fresh"
	causeNamespace  cause = "namespace"
	causeMiss       cause = "miss"
	causeUndeclared cause = "undeclared"
	causeNotServed  cause = "not_served"
	causeSchema     cause = "schema"
	causeAccess     cause = "access"
)

// readLive answers a query from the API server.
func (s *Source) readLive(ctx context.Context, query *gavelv1.ObjectQuery, keep factquery.Projection, why cause) (_ *gavelv1.Objects, err error) {
	asked := factquery.ScopeOf(query)
	// A team's reads are no problem of the installation's, and have a limit of their own.
	if why != causeNamespace {
		defer func() { s.noteRefusal(factquery.KindName(asked.Kind)+" "+asked.Namespace, err) }()
	}
	if why != causeFresh && why != causeNamespace && s.liveReadLimiter.Wait(ctx) != nil {
		return nil, factquery.Errorf(gavelv1.Unavailable_REASON_NOT_SYNCED,
			"caches not synchronized: no time is left for a live read of %s", factquery.KindName(asked.Kind))
	}
	s.metrics.liveReads.WithLabelValues(string(why)).Inc()
	at, err := s.informers.ResourceFor(ctx, asked.Kind)
	if err != nil {
		return nil, err
	}
	if !at.Namespaced {
		asked.Namespace = ""
	}
	_, byName := query.GetFilter().(*gavelv1.ObjectQuery_Name)
	var item *factquery.Item
	switch {
	case byName && !kubeclient.IsPathSegment(asked.Name), asked.Namespace != "" && !kubeclient.IsPathSegment(asked.Namespace):
	case byName && (asked.Namespace != "" || !at.Namespaced):
		if item, err = s.getLive(ctx, at, asked, keep); err != nil {
			return nil, err
		}
	default:
		return s.listLive(ctx, query, at, keep)
	}
	return factquery.Answer(asked.Kind, !at.Namespaced, factquery.Only(item))
}

// getLive returns nil for an object that does not exist.
func (s *Source) getLive(ctx context.Context, at kinds.Resource, asked factquery.Scope, keep factquery.Projection) (*factquery.Item, error) {
	text, err := s.client.Get(ctx, at, asked.Namespace, asked.Name)
	if err == nil {
		return keep.Item(at.APIVersion(), at.Kind, text)
	}
	// A 404 that no resource's handler wrote says nothing about the object.
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus && apierrors.IsNotFound(err) &&
		!apierrors.IsUnexpectedServerError(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != "" {
		return nil, nil
	}
	return nil, s.informers.Explain(ctx, "reading", asked.Kind, err)
}

// errEnough ends a list early.
var errEnough = errors.New("no more items are wanted")

// listLive keeps only the objects that the query selects, and stops once they are too many.
func (s *Source) listLive(ctx context.Context, query *gavelv1.ObjectQuery, at kinds.Resource, keep factquery.Projection) (*gavelv1.Objects, error) {
	selected, err := s.selectedNamespace(ctx, query)
	if err != nil {
		return nil, err
	}
	kind := at.GroupVersionKind()
	filter := factquery.NewStore(kind, at.Namespaced)
	if _, err := filter.Find(query, selected); err != nil {
		return nil, err // The query itself is wrong.
	}
	options := kubeclient.ListOptions{Namespace: query.GetNamespace(), Name: query.GetName(), LabelSelector: query.GetLabelSelector()}
	var listErr, filterErr error
	answer, err := factquery.AnswerTo(query, kind, !at.Namespaced, func(yield func(*factquery.Item) bool) {
		visit := func(text []byte) (none struct{}, _ error) {
			item, err := keep.Item(at.APIVersion(), at.Kind, text)
			if err != nil {
				return none, err
			}
			filter.Put(item)
			defer filter.Delete(item.Key)
			var passed *gavelv1.Objects
			if passed, filterErr = filter.Find(query, selected); filterErr != nil || len(passed.GetItems()) > 0 && !yield(item) {
				return none, errEnough
			}
			return none, nil
		}
		for _, err := range kubeclient.List(ctx, s.client, at, options, visit) {
			if err != nil && !errors.Is(err, errEnough) {
				listErr = s.informers.Explain(ctx, "listing", kind, err)
			}
		}
	})
	return answer, cmp.Or(listErr, filterErr, err)
}

var accessReviews = kinds.Resource{Group: "authorization.k8s.io", Version: "v1", Kind: "SubjectAccessReview", Name: "subjectaccessreviews"}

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
	review := accessReview{APIVersion: accessReviews.APIVersion(), Kind: accessReviews.Kind, Spec: jsontext.Value(spec.GetJson())}
	body, err := json.Marshal(review)
	if err != nil {
		return nil, fmt.Errorf("encoding an access review: %w", err)
	}
	s.metrics.liveReads.WithLabelValues(string(causeAccess)).Inc()
	if body, err = s.client.Ask(ctx, s.client.Request(http.MethodPost, accessReviews, "").Body(body)); err == nil {
		err = json.Unmarshal(body, &review)
	}
	if err != nil {
		err = informers.Failure("creating", accessReviews.GroupVersionKind(), err)
	}
	if s.noteRefusal(accessReviews.Kind, err); err != nil {
		return nil, err
	}
	return &gavelv1.Objects{Items: []*gavelv1.Object{gavelv1.JSONObject(string(review.Status))}, ClusterScoped: true}, nil
}
