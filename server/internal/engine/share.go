package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gavel-policy/gavel/rules"
)

// A cost limit bounds one rule. These bound a namespace, so that its policies can neither use up the time that
// the cluster's rules need for the same request, nor take all the CPUs from other namespaces' requests.
const (
	// NamespaceTime is how long its policies may take over one call, waiting included.
	NamespaceTime = time.Second
	// namespaceConcurrency is how many of its rules run at once.
	namespaceConcurrency = 2
)

var errNamespaceTime = fmt.Errorf("the namespace's own policies took more than their limit of %s", NamespaceTime)

// running has a semaphore for each namespace. It outlives a policy set, or an edit would give a namespace a new share.
var running sync.Map

// withinShare calls a rule or a condition of the request's namespace.
func withinShare[T any](ctx context.Context, request *rules.Request, call func(context.Context, *rules.Request) (T, error)) (result T, err error) {
	facts, began := request.Facts.(*factStore), time.Now()
	defer func() { facts.namespaceTime += time.Since(began) }()
	ctx, cancel := context.WithTimeoutCause(ctx, NamespaceTime-facts.namespaceTime, errNamespaceTime)
	defer cancel()
	slots := slotsOf(request.Namespace)
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		if ctx.Err() == nil {
			result, err = call(ctx, request)
		}
	case <-ctx.Done():
	}
	// A rule cut short may have returned anything.
	if cause := context.Cause(ctx); errors.Is(cause, errNamespaceTime) {
		return *new(T), cause
	}
	return result, err
}

func slotsOf(namespace string) chan struct{} {
	slots, known := running.Load(namespace)
	if !known {
		slots, _ = running.LoadOrStore(namespace, make(chan struct{}, namespaceConcurrency))
	}
	return slots.(chan struct{})
}
