package secrets

import "testing"

func TestHideFindsEachSpelling(t *testing.T) {
	var values Values
	values.Add(`{"data": {"token": "czNjcmV0Cg==", "pin": "NDI="}, "stringData": {"quoted": "a\"b\"c", "longer": "s3cret-and-more"}}`)
	for text, want := range map[string]string{
		"is czNjcmV0Cg==":     "is [redacted]",
		"is s3cret.":          "is [redacted].",
		"is s3cret-and-more":  "is [redacted]",
		`is "a\"b\"c"`:        `is "[redacted]"`,
		"pin 42 on port 8420": "pin [redacted] on port 8420",
	} {
		if got := values.Hide(text); got != want {
			t.Errorf("Hide(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestHidePairShowsWhichValuesChanged(t *testing.T) {
	before, after := HidePair(
		[]byte(`{"data": {"kept": "a2VwdA==", "set": "b2xkZXI="}}`),
		[]byte(`{"data": {"kept": "a2VwdA==", "set": "bmV3ZXI="}, "metadata": {"labels": {"copy": "older"}}}`))
	if want := `{"data":{"kept":"[redacted]","set":"[redacted]"}}`; string(before) != want {
		t.Errorf("before is %s", before)
	}
	if want := `{"data":{"kept":"[redacted]","set":"[redacted, changed]"},"metadata":{"labels":{"copy":"[redacted]"}}}`; string(after) != want {
		t.Errorf("after is %s", after)
	}
}
