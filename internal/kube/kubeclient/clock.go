package kubeclient

import (
	"net/http"
	"sync/atomic"
	"time"
)

// Clock tells the API server's time, to about a second, from the dates of its responses. Machines
// that compare times use it in place of their own clocks. Until a response has come, it is the local one.
type Clock struct{ offset atomic.Int64 }

// Now is the API server's time.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// Observe is for rest.Config.Wrap.
func (c *Clock) Observe(next http.RoundTripper) http.RoundTripper { return dateReader{c, next} }

type dateReader struct {
	clock *Clock
	next  http.RoundTripper
}

func (d dateReader) WrappedRoundTripper() http.RoundTripper { return d.next }

func (d dateReader) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := d.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		// The date is rounded down, and from some moment of the call. The offset moves no more than that demands.
		least, most := time.Until(date), date.Add(time.Second).Sub(sent)
		d.clock.offset.Store(min(max(d.clock.offset.Load(), int64(least)), int64(most)))
	}
	return response, nil
}
