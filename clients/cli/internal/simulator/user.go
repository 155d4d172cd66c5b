package simulator

import (
	"cmp"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// DefaultUser makes the writes for which no user is named.
const DefaultUser = "gavel"

// Impersonate returns a user with the groups that the API server adds for kubectl's --as.
func Impersonate(info authenticationv1.UserInfo) *gavelv1.User {
	named := &gavelv1.User{Name: cmp.Or(info.Username, DefaultUser), Uid: info.UID, Groups: slices.Clone(info.Groups)}
	if namespace, _, err := serviceaccount.SplitUsername(info.Username); err == nil && len(info.Groups) == 0 {
		named.Groups = serviceaccount.MakeGroupNames(namespace)
	}
	implied := user.AllAuthenticated
	if info.Username == user.Anonymous {
		implied = user.AllUnauthenticated
	}
	if !slices.Contains(named.Groups, implied) && !slices.Contains(named.Groups, user.AllUnauthenticated) {
		named.Groups = append(named.Groups, implied)
	}
	for key, values := range info.Extra {
		if named.Extra == nil {
			named.Extra = map[string]*gavelv1.Strings{}
		}
		named.Extra[key] = &gavelv1.Strings{Values: values}
	}
	return named
}
