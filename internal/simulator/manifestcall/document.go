package manifestcall

import (
	"fmt"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// MaxManifestBytes is the largest request that an API server takes.
const MaxManifestBytes = 3 << 20

// UserOf gives the user of a request the groups that an API server would, and the default name if it has none.
func UserOf(user *gavelv1.User) *gavelv1.User {
	return simulator.Impersonate(admissions.UserInfo(user))
}

// readDocument names the document after its field in the request. Its error is a *manifest.Error.
func readDocument(field string, object *gavelv1.Object) (*manifest.Document, error) {
	text, err := admissions.ExactText(object)
	if err == nil && len(text) > MaxManifestBytes {
		err = fmt.Errorf("the manifest is larger than the limit of %d MiB", MaxManifestBytes>>20)
	}
	if err != nil {
		return nil, &manifest.Error{File: field, Message: err.Error()}
	}
	return manifest.FromJSON(field, text)
}
