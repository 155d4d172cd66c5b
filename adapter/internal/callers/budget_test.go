package callers

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// fourCalls each work for 10 ms and wait for 100 ms, ten times over. It returns how long they take on a fake clock.
func fourCalls(t *testing.T, lastReview func() time.Time) (took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		budget, began := NewBudget(1, lastReview), time.Now()
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() {
				turn := budget.newTurn()
				defer turn.end()
				for range 10 {
					if err := turn.yield(t.Context()); err != nil {
						t.Error(err)
					}
					time.Sleep(10 * time.Millisecond)
					turn.aside(t.Context(), func() { time.Sleep(100 * time.Millisecond) })
				}
			})
		}
		calls.Wait()
		took = time.Since(began)
	})
	return took
}

func TestCallersRestOnlyWhileReviewsArrive(t *testing.T) {
	if took := fourCalls(t, func() time.Time { return time.Time{} }); took > 1500*time.Millisecond {
		t.Errorf("alone they took %s, so a call that waits keeps its turn", took)
	}
	if took := fourCalls(t, time.Now); took < 4*390*time.Millisecond {
		t.Errorf("beside admission, 400 ms of work took only %s", took)
	}
}

func TestACallThatGivesUpLeavesTheTurnFree(t *testing.T) {
	budget := NewBudget(1, func() time.Time { return time.Time{} })
	ctx, cancel := context.WithCancel(t.Context())
	first, second := budget.newTurn(), budget.newTurn()
	if err := first.take(ctx); err != nil {
		t.Fatal(err)
	}
	first.aside(ctx, func() {
		if err := second.take(ctx); err != nil {
			t.Error(err)
		}
		cancel()
	})
	if first.end(); budget.turns.TryAcquire(1) {
		t.Error("the first call gave back the second's turn")
	}
	if second.end(); !budget.turns.TryAcquire(1) {
		t.Error("the turn is lost")
	}
}
