// Package gavelv1 is Gavel's wire contract.
package gavelv1

const (
	// MaxMessageBytes is the largest gRPC message, and the largest review, that Gavel reads.
	MaxMessageBytes = 32 << 20
	// MaxReleaseResponseBytes bounds the results of a release.
	MaxReleaseResponseBytes = 64 << 20

	// RequestNamespace stands for the request's namespace in a Prefetch's query.
	RequestNamespace = "{namespace}"
)

// JSONObject wraps JSON text as an Object.
func JSONObject(text string) *Object {
	return &Object{Form: &Object_Json{Json: text}}
}
