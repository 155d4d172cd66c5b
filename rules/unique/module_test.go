package unique

import (
	"testing"

	"github.com/gavel-policy/gavel/internal/json/fieldpath"
)

func TestWhichPathsReachASecretsData(t *testing.T) {
	for text, want := range map[string]bool{
		`data.token`:              true,
		`metadata.annotations[*]`: true,
		`metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]`: true,
		`metadata.annotations["example.com/id"]`:                                   false,
		`metadata.labels[*]`:                                                       false,
		`type`:                                                                     false,
	} {
		path, err := fieldpath.Parse(text)
		if err != nil || reachesSecretData(path) != want {
			t.Errorf("%s: want %t (%v)", text, want, err)
		}
	}
}
