package failures

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ObserveWrites is for rest.Config.Wrap. It notes how each write ends.
func (r *Recent) ObserveWrites(next http.RoundTripper) http.RoundTripper {
	return writeObserver{r, next}
}

type writeObserver struct {
	recent *Recent
	next   http.RoundTripper
}

func (o writeObserver) WrappedRoundTripper() http.RoundTripper { return o.next }

func (o writeObserver) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.next.RoundTrip(request)
	if err != nil || request.Method == http.MethodGet {
		return response, err
	}
	subject := request.Method + " " + request.URL.Path
	switch code := response.StatusCode; {
	case code < http.StatusBadRequest:
		o.recent.Note(subject, nil)
	case code == http.StatusConflict, code == http.StatusTooManyRequests, code == http.StatusNotFound && request.Method != http.MethodPost:
		// These are races and load, which writers expect.
	default:
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return nil, err
		}
		var status metav1.Status
		_ = json.Unmarshal(body, &status) // Of any other body, the code will do.
		o.recent.Note(subject, fmt.Errorf("%s: %s", subject, cmp.Or(status.Message, response.Status)))
		read := *response
		read.Body = io.NopCloser(bytes.NewReader(body))
		return &read, nil
	}
	return response, nil
}
