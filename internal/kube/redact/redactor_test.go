package redact

import "testing"

func TestScrubFindsEachSpelling(t *testing.T) {
	redactor := For(nil, nil, []string{
		`{"kind": "Secret", "data": {"token": "czNjcmV0Cg==", "pin": "NDI="}, "stringData": {"quoted": "a\"b\"c", "longer": "s3cret-and-more"}}`,
	})
	for text, want := range map[string]string{
		"is czNjcmV0Cg==":     "is [redacted]",
		"is s3cret.":          "is [redacted].",
		"is s3cret-and-more":  "is [redacted]",
		"ends in T-AND-MORE":  "ends in [redacted]",
		`is "a\"b\"c"`:        `is "[redacted]"`,
		"pin 42 on port 8420": "pin [redacted] on port 8420",
	} {
		got := text
		if redactor.Scrub(&got); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestPairShowsWhichValuesChanged(t *testing.T) {
	before, after := new(Redactor).Pair(
		[]byte(`{"data": {"kept": "a2VwdA==", "set": "b2xkZXI="}}`),
		[]byte(`{"data": {"kept": "a2VwdA==", "set": "bmV3ZXI="}, "metadata": {"labels": {"copy": "older"}}}`), "Secret")
	if want := `{"data":{"kept":"[redacted]","set":"[redacted]"}}`; string(before) != want {
		t.Errorf("before is %s", before)
	}
	if want := `{"data":{"kept":"[redacted]","set":"[redacted, changed]"},"metadata":{"labels":{"copy":"[redacted]"}}}`; string(after) != want {
		t.Errorf("after is %s", after)
	}
}

func TestPairKeepsTheBytesOfObjectsWithoutCredentials(t *testing.T) {
	const gateway = `{"z": 1, "ref": {"kind": "Secret", "name": "tls"}}`
	redactor := &Redactor{}
	if before, after := redactor.Pair([]byte(gateway), []byte(gateway), "Gateway"); string(before) != gateway || string(after) != gateway || redactor.Found() {
		t.Errorf("got %s and %s; found: %t", before, after, redactor.Found())
	}
}
