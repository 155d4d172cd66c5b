package rules

import (
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Request is one write to judge. Rules run on it one at a time, and must neither change nor keep it.
type Request struct {
	UID       string
	Operation admissionv1.Operation
	// Target is the form in which the objects are written.
	Target Target
	// Requested is what the user addressed. It differs from Target when the API server converted.
	Requested Target
	// Namespace is, for a Namespace object, its own name: use ClusterScoped to tell the scope.
	Namespace string
	// Name is empty while generateName has not been expanded.
	Name string
	User authenticationv1.UserInfo
	// Object is nil for a DELETE. It includes the changes of earlier mutating rules.
	Object *Object
	// OldObject is nil for a CREATE or CONNECT.
	OldObject *Object
	Options   *Object
	DryRun    bool
	// Now is the only clock that a rule may read.
	Now time.Time
	// Explain asks for Finding.Evidence.
	Explain bool
	Facts   Facts

	memos []memo
}

// Target is a resource and the kind of the objects sent to it.
type Target struct {
	Resource    schema.GroupVersionResource
	Subresource string
	Kind        schema.GroupVersionKind
}

// IsNamespace reports whether the request is for a Namespace object.
func (r *Request) IsNamespace() bool {
	return r.Target.Resource.Resource == "namespaces" && r.Target.Resource.Group == ""
}

// ClusterScoped reports whether the object lives outside any namespace.
func (r *Request) ClusterScoped() bool { return r.Namespace == "" || r.IsNamespace() }

// WithObject returns a copy of the request that judges another object, and shares no Memo with it.
func (r *Request) WithObject(object *Object) *Request {
	other := *r
	other.Object, other.memos = object, nil
	return &other
}

type memo struct{ key, value any }

// memoKey keeps apart the values of different types that are built for one key.
type memoKey[K comparable, T any] struct{ key K }

// Memo lets rules share work on one request: build runs once for each key, which must be comparable.
// What it builds must not depend on facts, since each rule answers for its own reads.
func Memo[K comparable, T any](request *Request, key K, build func() T) T {
	for _, known := range request.memos {
		if knownKey, sameType := known.key.(memoKey[K, T]); sameType && knownKey.key == key {
			value, _ := known.value.(T) // Only a nil interface fails, and that is the zero T.
			return value
		}
	}
	value := build()
	request.memos = append(request.memos, memo{memoKey[K, T]{key}, value})
	return value
}
