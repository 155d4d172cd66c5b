// Package failures remembers which of the adapter's calls to the API server are failing, for gavel status.
package failures

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// lifetime ends a failure whose call is not made again.
	lifetime = time.Minute
	// maxKept is enough to show the cause. Requests choose the subjects, so there is no end to them.
	maxKept = 5
)

// Recent is safe for concurrent use. The zero value has no failure.
type Recent struct {
	mutex     sync.Mutex
	bySubject map[string]failure
}

type failure struct {
	text string
	at   time.Time
}

// Note records how a call about a subject ended. A nil error clears the subject's failure.
func (r *Recent) Note(subject string, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.bySubject, subject)
	if err == nil {
		return
	}
	if r.expire(); r.bySubject == nil {
		r.bySubject = map[string]failure{}
	}
	if len(r.bySubject) < maxKept {
		r.bySubject[subject] = failure{err.Error(), time.Now()}
	}
}

// Texts returns the failures after a time, sorted.
func (r *Recent) Texts(since time.Time) (texts []string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.expire()
	for _, failed := range r.bySubject {
		if failed.at.After(since) {
			texts = append(texts, failed.text)
		}
	}
	slices.Sort(texts)
	return texts
}

func (r *Recent) expire() {
	maps.DeleteFunc(r.bySubject, func(_ string, failed failure) bool { return time.Since(failed.at) > lifetime })
}
