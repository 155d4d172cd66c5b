package callers

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/gavel-policy/gavel/internal/json/jsondoc"
	"github.com/gavel-policy/gavel/internal/kube/admissions"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/review"
	"github.com/gavel-policy/gavel/internal/simulator"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// guard holds one call to what RBAC gives its caller. It is a manifestcall.Guard.
type guard struct {
	*call
	caller *authenticationv1.UserInfo
	// user makes the writes: the caller, unless it has named another.
	user *gavelv1.User
	// seesAll is for a caller who may have decisions explained.
	seesAll bool
	// namesHolder has the ledger's refusals that may name another object.
	namesHolder sets.Set[*gavelv1.Finding]
}

func (c *call) newGuard(ctx context.Context, named *gavelv1.User) (_ *guard, err error) {
	g := &guard{call: c, caller: callerOf(ctx), user: named, namesHolder: sets.New[*gavelv1.Finding]()}
	if g.isCaller(named) {
		g.user = admissions.User(*g.caller)
	}
	g.seesAll, err = g.allows(ctx, grant(verbExplain, ""))
	return g, err
}

// isCaller is true of a user who is not named at all, or has nothing that the caller lacks.
func (g *guard) isCaller(user *gavelv1.User) bool {
	for key, extra := range user.GetExtra() {
		if !slices.Equal(extra.GetValues(), g.caller.Extra[key]) {
			return false
		}
	}
	return cmp.Or(user.GetName(), g.caller.Username) == g.caller.Username && cmp.Or(user.GetUid(), g.caller.UID) == g.caller.UID &&
		sets.New(g.caller.Groups...).HasAll(user.GetGroups()...)
}

func (g *guard) allows(ctx context.Context, to authorizationv1.ResourceAttributes) (bool, error) {
	return g.config.Access.allows(ctx, g.caller, to, g.turn.aside)
}

// may reports whether the caller has any of the verbs.
func (g *guard) may(ctx context.Context, resource schema.GroupResource, namespace string, verbs ...string) (bool, error) {
	for _, verb := range verbs {
		if allowed, err := g.allows(ctx, authorizationv1.ResourceAttributes{Group: resource.Group, Resource: resource.Resource, Namespace: namespace, Verb: verb}); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

func (g *guard) require(ctx context.Context, verb, namespace string) error {
	allowed, err := g.allows(ctx, grant(verb, namespace))
	if err == nil && !allowed {
		err = status.Errorf(codes.PermissionDenied, "%q needs %s", g.caller.Username, grantName(verb, namespace))
	}
	return err
}

// permit lets the caller ask about a user's write in a namespace, or with none about a cluster-scoped one.
func (g *guard) permit(ctx context.Context, user *gavelv1.User, namespace string) error {
	if err := g.require(ctx, verbCreate, namespace); err != nil || g.isCaller(user) {
		return err
	}
	denied := g.require(ctx, verbImpersonate, namespace)
	if status.Code(denied) != codes.PermissionDenied {
		return denied
	}
	for _, part := range impersonations(user) {
		if allowed, err := g.allows(ctx, part); !allowed {
			return cmp.Or(err, denied)
		}
	}
	return nil
}

// impersonations are what an API server would check of kubectl's --as.
func impersonations(user *gavelv1.User) []authorizationv1.ResourceAttributes {
	parts := []authorizationv1.ResourceAttributes{{Resource: "users", Name: cmp.Or(user.GetName(), simulator.DefaultUser)}}
	if namespace, name, err := serviceaccount.SplitUsername(user.GetName()); err == nil {
		parts[0] = authorizationv1.ResourceAttributes{Resource: "serviceaccounts", Namespace: namespace, Name: name}
	}
	for _, group := range user.GetGroups() {
		parts = append(parts, authorizationv1.ResourceAttributes{Resource: "groups", Name: group})
	}
	if user.GetUid() != "" {
		parts = append(parts, authorizationv1.ResourceAttributes{Group: authenticationv1.GroupName, Resource: "uids", Name: user.GetUid()})
	}
	for key, extra := range user.GetExtra() {
		for _, value := range extra.GetValues() {
			parts = append(parts, authorizationv1.ResourceAttributes{Group: authenticationv1.GroupName, Resource: "userextras", Subresource: key, Name: value})
		}
	}
	for i := range parts {
		parts[i].Verb = verbImpersonate
	}
	return parts
}

// Authorize passes over a document that is too broken to be judged.
func (g *guard) Authorize(ctx context.Context, judge *simulator.Judge, documents []*manifest.Document) error {
	permitted := sets.New[string]()
	for _, document := range documents {
		if simulator.IsReview(document) {
			if parsed, err := review.Parse(document.JSON); err == nil {
				if err := g.permitEach(ctx, parsed.Admission, g.placesOf(ctx, parsed.Admission)); err != nil {
					return err
				}
			}
			continue
		}
		if namespace, err := judge.NamespaceOf(document); err == nil && !permitted.Has(namespace) {
			if err := g.permit(ctx, g.user, namespace); err != nil {
				return err
			}
			permitted.Insert(namespace)
		}
	}
	return nil
}

// authorizeAdmission also puts a namespaced object that names no namespace into the default one.
func (g *guard) authorizeAdmission(ctx context.Context, admission *gavelv1.Admission) error {
	places := g.placesOf(ctx, admission)
	if len(places) == 0 {
		admission.Namespace, places = metav1.NamespaceDefault, []string{metav1.NamespaceDefault}
	}
	return g.permitEach(ctx, admission, places)
}

func (g *guard) permitEach(ctx context.Context, admission *gavelv1.Admission, places []string) error {
	if len(places) == 0 {
		places = []string{""} // Its rules would look in every namespace.
	}
	for _, namespace := range places {
		if err := g.permit(ctx, admission.GetUser(), namespace); err != nil {
			return err
		}
	}
	return nil
}

// placesOf lists each namespace that any part of an admission names, since rules may go by any of them.
// It lists "" unless every resource that it names is known to have namespaces.
func (g *guard) placesOf(ctx context.Context, admission *gavelv1.Admission) []string {
	namespaces, kind := sets.New(admission.GetNamespace()), factquery.KindOf(admission.GetTarget().GetKind())
	for _, object := range []*gavelv1.Object{admission.GetObject(), admission.GetOldObject()} {
		if parsed, err := jsondoc.Parse(admissions.Text(object)); err == nil {
			root := parsed.Root()
			if namespaces.Insert(root.Get("metadata", "namespace").Text()); kind.Kind == "" {
				kind = schema.FromAPIVersionAndKind(root.Member("apiVersion").Text(), root.Member("kind").Text())
			}
		}
	}
	namespaces.Delete("")
	if !g.isNamespaced(ctx, admission.GetTarget(), kind) || admission.GetRequested().GetResource() != "" && !g.isNamespaced(ctx, admission.GetRequested(), kind) {
		namespaces.Insert("")
	}
	return sets.List(namespaces)
}

func (g *guard) isNamespaced(ctx context.Context, target *gavelv1.Target, kind schema.GroupVersionKind) bool {
	named := schema.GroupVersionResource{Group: target.GetGroup(), Version: target.GetVersion(), Resource: target.GetResource()}
	if named.Version == "" {
		named.Group, named.Version = cmp.Or(named.Group, kind.Group), kind.Version
	}
	if builtIn, found := kinds.ByResource(named); found {
		return builtIn.Namespaced
	}
	resource, err := g.resourceOf(ctx, kind)
	return err == nil && resource.Namespaced && resource.Group == named.Group && cmp.Or(named.Resource, resource.Name) == resource.Name
}

func (g *guard) resourceOf(ctx context.Context, kind schema.GroupVersionKind) (kinds.Resource, error) {
	if builtIn, found := kinds.ByKind(kind); found {
		return builtIn, nil
	}
	return g.Remote.Discover(ctx, kind)
}
