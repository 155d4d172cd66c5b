package trigger

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestManyFiringsEndOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wake, began := New(), time.Now()
		wake.Fire()
		wake.Fire()
		if !wake.Wait(t.Context(), time.Hour) || !wake.Wait(t.Context(), time.Minute) || time.Since(began) != time.Minute {
			t.Errorf("waited %s", time.Since(began))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if Sleep(ctx, time.Hour) {
			t.Error("the end of the context was not reported")
		}
	})
}
