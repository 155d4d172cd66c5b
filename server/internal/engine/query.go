package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// errAsked is what a rule gets for a fact that the caller is about to be asked for.
var errAsked = errors.New("the fact has been asked for")

// factError is a fact that a rule needed and could not have.
type factError struct {
	subject string
	reason  gavelv1.Unavailable_Reason
	detail  string
}

var unavailableTexts = map[gavelv1.Unavailable_Reason]string{
	gavelv1.Unavailable_REASON_FORBIDDEN:    "forbidden",
	gavelv1.Unavailable_REASON_NOT_SYNCED:   "caches not synchronized",
	gavelv1.Unavailable_REASON_TOO_LARGE:    "too large",
	gavelv1.Unavailable_REASON_NOT_SUPPLIED: "cluster state was not supplied",
}

func (e *factError) Error() string {
	cause := cmp.Or(unavailableTexts[e.reason], "unavailable")
	switch {
	case strings.Contains(e.detail, cause):
		cause = e.detail
	case e.detail != "":
		cause += ": " + e.detail
	}
	return fmt.Sprintf("could not read %s: %s", e.subject, cause)
}

// isFactError reports whether a fact could not be had, or is yet to be asked for.
func isFactError(err error) bool {
	_, unavailable := errors.AsType[*factError](err)
	return unavailable || errors.Is(err, errAsked)
}

// transient reports whether another try, later or with more state, could have the fact.
func (e *factError) transient() bool {
	return e.reason == gavelv1.Unavailable_REASON_NOT_SUPPLIED || e.reason == gavelv1.Unavailable_REASON_NOT_SYNCED
}

// checkQuery refuses a query that the wire cannot carry whole, and that would get another's answer or none.
func checkQuery(query *rules.Query) error {
	filters := 0
	for _, isSet := range [...]bool{
		query.Name != "", query.LabelSelector != "", query.Having.Path != "", query.Selecting.Namespace != "", query.Schema, query.Access != nil,
	} {
		if isSet {
			filters++
		}
	}
	switch {
	case filters > 1:
		return errors.New("it sets more than one of Name, LabelSelector, Having, Selecting, Schema and Access")
	case query.Access == nil && (query.Kind.Kind == "" || query.Kind.Version == ""):
		return errors.New("it names no kind and version")
	case query.Having.Path == "" && len(query.Having.Values) > 0:
		return errors.New("its Having has values and no path")
	case query.Selecting.Namespace == "" && query.Selecting != rules.NamespaceSelection{}:
		return errors.New("its Selecting has no namespace")
	case query.Schema && (query.Namespace != "" || query.Fresh):
		return errors.New("a schema has no namespace, and is never fresh")
	default:
		return nil
	}
}

func subjectOf(query *rules.Query) string {
	kind := query.Kind.GroupVersion().String() + " " + query.Kind.Kind
	switch {
	case query.Access != nil:
		return "an access review"
	case query.Schema:
		return "the schema of " + kind
	case query.Name != "":
		return fmt.Sprintf("%s %q", kind, strings.TrimPrefix(query.Namespace+"/"+query.Name, "/"))
	default:
		return kind + " objects"
	}
}
