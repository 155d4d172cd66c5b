// Package trigger wakes a polling loop before its next turn.
package trigger

import (
	"context"
	"time"
)

// Trigger holds at most one wake-up, so many calls of Fire cause one turn.
type Trigger chan struct{}

// New returns a trigger that has not fired.
func New() Trigger { return make(Trigger, 1) }

// Fire ends the current or the next Wait. It never blocks.
func (t Trigger) Fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// Wait returns when the trigger fires or the time is up. It reports false if ctx has ended.
func (t Trigger) Wait(ctx context.Context, atMost time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-t:
	case <-time.After(atMost):
	}
	return ctx.Err() == nil
}

// Sleep is Wait with no trigger.
func Sleep(ctx context.Context, delay time.Duration) bool { return Trigger(nil).Wait(ctx, delay) }
