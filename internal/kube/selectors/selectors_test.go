package selectors

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSatisfiable(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "a=1,b=2": true, "a in (1,2),a notin (1)": true, "a,a notin (1)": true, "!a,a notin (1)": true, "a in (1,2),a in (2,3)": true,
		"a,!a": false, "a=1,!a": false, "b,a=1,a notin (1,2)": false, "a in (1,2),a in (3)": false,
	} {
		selector, err := metav1.ParseToLabelSelector(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := Satisfiable(Terms(selector, nil)); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}
