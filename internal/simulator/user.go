package simulator

import (
	"cmp"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/gavel-policy/gavel/internal/kube/admissions"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// DefaultUser makes the writes for which no user is named.
const DefaultUser = "gavel"

// Impersonate returns a user with the groups that the API server adds for kubectl's --as.
func Impersonate(info authenticationv1.UserInfo) *gavelv1.User {
	info.Username, info.Groups = cmp.Or(info.Username, DefaultUser), slices.Clone(info.Groups)
	if namespace, _, err := serviceaccount.SplitUsername(info.Username); err == nil && len(info.Groups) == 0 {
		info.Groups = serviceaccount.MakeGroupNames(namespace)
	}
	implied := user.AllAuthenticated
	if info.Username == user.Anonymous {
		implied = user.AllUnauthenticated
	}
	if !slices.Contains(info.Groups, implied) && !slices.Contains(info.Groups, user.AllUnauthenticated) {
		info.Groups = append(info.Groups, implied)
	}
	return admissions.User(info)
}
