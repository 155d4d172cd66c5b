package harness

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
)

// webhookClient speaks HTTP/1.1, as an API server does.
var webhookClient = &http.Client{Timeout: Timeout, Transport: &http.Transport{
	TLSClientConfig:     &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // It calls a process on loopback that the test started.
	MaxIdleConnsPerHost: 64,
}}

// Review posts an AdmissionReview to an adapter's address and path, such as "/validate?timeout=5s".
// As for an API server, anything but HTTP 200 with a response is an error.
func Review(address, path string, review []byte) (*admissionv1.AdmissionResponse, error) {
	response, err := webhookClient.Post("https://"+address+path, "application/json", bytes.NewReader(review))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	var answer admissionv1.AdmissionReview
	if response.StatusCode != http.StatusOK || json.Unmarshal(body, &answer) != nil || answer.Response == nil {
		return nil, fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	return answer.Response, nil
}
