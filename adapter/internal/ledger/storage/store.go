// Package storage is the ledger's access to the API server: consistent reads, and conditional writes.
package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
)

const (
	// CallTimeout bounds a write that no admission's deadline does.
	CallTimeout = 10 * time.Second

	minBackoff = 4 * time.Millisecond
	maxBackoff = 250 * time.Millisecond
)

// ErrContended means that every attempt to write an object met a conflict.
var ErrContended = errors.New("no write to it succeeded in time")

// Backoff is a random delay that grows with the failures in a row, so that replicas fall out of step.
func Backoff(failures int) time.Duration {
	return rand.N(min(minBackoff<<min(failures, 10), maxBackoff))
}

// Store reads and conditionally writes one of Gavel's own cluster-scoped kinds.
type Store[T metav1.Object] interface {
	Get(ctx context.Context, name string) (T, error)
	Create(context.Context, T) (T, error)
	// Update and Remove return a Conflict error if the object has changed since it was read.
	Update(context.Context, T) (T, error)
	Remove(context.Context, T) error
}

// PointerTo is a pointer to a Kubernetes object.
type PointerTo[T any] interface {
	*T
	metav1.Object
}

// NewStore returns a store in the API server. Its updates go to the subresource, if one is named.
func NewStore[T any, P PointerTo[T]](client *kubeclient.Client, resource kinds.Resource, subresource ...string) Store[P] {
	return apiStore[T, P]{client, resource, subresource}
}

// apiStore bypasses unstructured objects, which cost more than the call.
type apiStore[T any, P PointerTo[T]] struct {
	client      *kubeclient.Client
	resource    kinds.Resource
	subresource []string
}

func (s apiStore[T, P]) Get(ctx context.Context, name string) (P, error) {
	return s.decode(s.client.Get(ctx, s.resource, "", name))
}

func (s apiStore[T, P]) Create(ctx context.Context, value P) (P, error) {
	return s.decode(kubeclient.Do(ctx, s.request(http.MethodPost, value)))
}

func (s apiStore[T, P]) Update(ctx context.Context, value P) (P, error) {
	// Otherwise an older CRD would silently drop the fields that it lacks.
	request := s.request(http.MethodPut, value).Param("fieldValidation", metav1.FieldValidationStrict)
	return s.decode(kubeclient.Do(ctx, request.Name(value.GetName()).SubResource(s.subresource...)))
}

func (s apiStore[T, P]) Remove(ctx context.Context, value P) error {
	_, err := kubeclient.Do(ctx, s.request(http.MethodDelete, metav1.DeleteOptions{
		TypeMeta:      metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions: &metav1.Preconditions{UID: new(value.GetUID()), ResourceVersion: new(value.GetResourceVersion())},
	}).Name(value.GetName()))
	return err
}

func (s apiStore[T, P]) request(verb string, body any) *rest.Request {
	text, _ := json.Marshal(body) // The stored types hold nothing that JSON cannot.
	return s.client.Request(verb, s.resource, "").SetHeader("Content-Type", "application/json").Body(text)
}

func (s apiStore[T, P]) decode(text []byte, err error) (P, error) {
	if err != nil {
		return nil, err
	}
	value := P(new(T))
	if err := json.Unmarshal(text, value); err != nil {
		return nil, fmt.Errorf("decoding a %s: %w", s.resource.Kind, err)
	}
	value.SetManagedFields(nil)
	return value, nil
}

// WriteCounter counts conditional writes by purpose and result.
type WriteCounter struct{ *prometheus.CounterVec }

// Count counts a write that ended with err.
func (c WriteCounter) Count(purpose string, err error) {
	result := "stored"
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		result = "conflict"
	} else if err != nil {
		result = "error"
	}
	c.WithLabelValues(purpose, result).Inc()
}
