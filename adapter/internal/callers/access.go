package callers

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/user"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
)

// Audience is what a token must be for. One for the API server would let Gavel act as its caller.
const Audience = "gavel"

// RBAC grants these verbs on a resource that no API server serves.
const (
	grantGroup, grantResource = "gavel.dev", "decisions"

	verbCreate      = "create"
	verbImpersonate = "impersonate"
	verbExplain     = "explain"
)

const (
	// A refusal is kept for less time, so that a new binding soon works.
	allowedFor, refusedFor = 10 * time.Second, 2 * time.Second
	maxRemembered          = 10_000
	// Any stranger can cause a TokenReview. They and the access reviews each have this rate.
	reviewsPerSecond, reviewBurst = 50, 100
	reviewTimeout                 = 10 * time.Second
)

// Access asks the cluster who a caller is, and what it may do.
type Access struct {
	tokenClient     authenticationclient.AuthenticationV1Interface
	client          authorizationclient.AuthorizationV1Interface
	tokens, reviews *cache.LRUExpireCache
}

// NewAccess does not contact the cluster.
func NewAccess(config *rest.Config) (*Access, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.RateLimiter, config.Timeout = reviewsPerSecond, reviewBurst, nil, reviewTimeout
	a := &Access{tokens: cache.NewLRUExpireCache(maxRemembered), reviews: cache.NewLRUExpireCache(maxRemembered)}
	var err error
	if a.tokenClient, err = authenticationclient.NewForConfig(config); err == nil {
		a.client, err = authorizationclient.NewForConfig(config)
	}
	return a, err
}

type callerKey struct{}

// callerOf is for a call that has been authenticated.
func callerOf(ctx context.Context) *authenticationv1.UserInfo {
	return ctx.Value(callerKey{}).(*authenticationv1.UserInfo)
}

// Authenticate is an auth.AuthFunc. As for an API server, a client certificate comes before a token.
func (a *Access) Authenticate(ctx context.Context) (context.Context, error) {
	if caller := certified(ctx); caller != nil {
		return context.WithValue(ctx, callerKey{}, caller), nil
	}
	token, err := auth.AuthFromMD(ctx, "bearer")
	if err != nil || token == "" {
		return nil, status.Errorf(codes.Unauthenticated, "send a client certificate, or a ServiceAccount token with the audience %q as authorization: Bearer", Audience)
	}
	caller, err := a.ownerOf(ctx, token)
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "could not check the token: %v", err)
	}
	if caller == nil {
		return nil, status.Errorf(codes.Unauthenticated, "the token is invalid, has expired, or lacks the audience %q", Audience)
	}
	return context.WithValue(ctx, callerKey{}, caller), nil
}

func certified(ctx context.Context) *authenticationv1.UserInfo {
	from, _ := peer.FromContext(ctx)
	connection, _ := from.AuthInfo.(credentials.TLSInfo)
	if len(connection.State.VerifiedChains) == 0 {
		return nil
	}
	// A connection may outlast its certificate.
	leaf := connection.State.VerifiedChains[0][0]
	if leaf.Subject.CommonName == "" || time.Now().After(leaf.NotAfter) {
		return nil
	}
	return &authenticationv1.UserInfo{Username: leaf.Subject.CommonName, Groups: append(slices.Clip(leaf.Subject.Organization), user.AllAuthenticated)}
}

// ownerOf gives nil for a token that is not valid.
func (a *Access) ownerOf(ctx context.Context, token string) (*authenticationv1.UserInfo, error) {
	key := sha256.Sum256([]byte(token))
	if known, found := a.tokens.Get(key); found {
		return known.(*authenticationv1.UserInfo), nil
	}
	review, err := a.tokenClient.TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{Audience}},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	var owner *authenticationv1.UserInfo
	// An authenticator that knows nothing of audiences leaves them out.
	if review.Status.Authenticated && slices.Contains(review.Status.Audiences, Audience) {
		owner = &review.Status.User
	}
	a.tokens.Add(key, owner, keptFor(owner != nil))
	return owner, nil
}

func keptFor(allowed bool) time.Duration {
	if allowed {
		return allowedFor
	}
	return refusedFor
}

// allows has a gRPC status for its error. It calls aside with whatever it has to wait for.
func (a *Access) allows(ctx context.Context, caller *authenticationv1.UserInfo, to authorizationv1.ResourceAttributes, aside func(context.Context, func())) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &to, User: caller.Username, UID: caller.UID, Groups: caller.Groups, Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range caller.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	text, _ := json.Marshal(spec) // It holds only strings.
	key := sha256.Sum256(text)
	if known, found := a.reviews.Get(key); found {
		return known.(bool), nil
	}
	var review *authorizationv1.SubjectAccessReview
	var err error
	aside(ctx, func() {
		review, err = a.client.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	})
	if err != nil {
		return false, status.Errorf(codes.Unavailable, "could not check the caller's access: %v", err)
	}
	a.reviews.Add(key, review.Status.Allowed, keptFor(review.Status.Allowed))
	return review.Status.Allowed, nil
}

// grant is one of Gavel's verbs in a namespace, or with none in the whole cluster.
func grant(verb, namespace string) authorizationv1.ResourceAttributes {
	return authorizationv1.ResourceAttributes{Group: grantGroup, Resource: grantResource, Verb: verb, Namespace: namespace}
}

func grantName(verb, namespace string) string {
	scope := "at the cluster scope"
	if namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", namespace)
	}
	return fmt.Sprintf("the verb %s on %s.%s %s", verb, grantResource, grantGroup, scope)
}
