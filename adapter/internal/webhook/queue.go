package webhook

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

var errServerHangs = errors.New("the server does not answer")

// traffic counts all of a handler's reviews.
type traffic struct {
	// entered and left count those that were sent to the server, and answers its decisions.
	entered, left, answers atomic.Int64
}

// queue follows one review's waiting, to tell overload from an outage should its time run out.
//
// Under overload it is told to retry, since a failed call would let a flood of reviews past a failure
// policy of Ignore. In an outage the call must fail, or that policy would admit nothing.
type queue struct {
	traffic   *traffic
	revisions RevisionWatcher
	arrived   time.Time
	// answers and left are the traffic's counts when the review arrived.
	answers, left int64
	waited        bool
	// large marks a review that may queue in the server too, which the adapter cannot see.
	large bool
}

func (h *Handler) newQueue(arrived time.Time) queue {
	return queue{traffic: &h.traffic, revisions: h.options.Revisions, arrived: arrived, answers: h.traffic.answers.Load(), left: h.traffic.left.Load()}
}

func (q *queue) take(ctx context.Context, limit *semaphore.Weighted, share int64) error {
	if limit.TryAcquire(share) {
		return nil
	}
	q.waited = true
	q.revisions.Refresh() // Its answer will show that the server is alive.
	return limit.Acquire(ctx, share)
}

func (q *queue) enter() {
	if q.traffic.entered.Add(1); q.large {
		q.revisions.Refresh()
	}
}

func (q *queue) leave() { q.traffic.left.Add(1) }

// mayHaveWaited is for a review that has entered.
func (q *queue) mayHaveWaited() bool {
	hadCompany := q.traffic.entered.Load()-q.left > 1
	return q.waited || q.large && hadCompany
}

// outOfTime blames overload only if the server has answered anything since the review arrived.
func (q *queue) outOfTime(overload string) error {
	if q.traffic.answers.Load() > q.answers || q.revisions.AnsweredSince(q.arrived) {
		return busy(overload)
	}
	return errServerHangs
}
