package wire

import (
	"encoding/json"
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
	"github.com/gavel-policy/gavel/rules"
)

// QueryKey is equal for two queries exactly when they ask the same.
type QueryKey struct {
	kind            schema.GroupVersionKind
	namespace, name string
	// rest spells out the rarer filters, which keeps the usual key cheap to hash.
	rest                 string
	fresh, schema, large bool
}

// KeyOf identifies a query.
func KeyOf(query *rules.Query) QueryKey {
	key := QueryKey{kind: query.Kind, namespace: query.Namespace, name: query.Name, fresh: query.Fresh, schema: query.Schema, large: query.Large}
	switch selecting := query.Selecting; {
	case query.Access != nil:
		key = QueryKey{rest: accessJSON(query.Access)}
	case query.LabelSelector != "":
		key.rest = "labels " + query.LabelSelector
	case query.Having.Path != "":
		key.rest = fmt.Sprintf("having %q %q", query.Having.Path, query.Having.Values)
	case selecting.Namespace != "":
		key.rest = "selecting " + selecting.Namespace + "\x00" + selecting.LabelsPath + "\x00" + selecting.AnnotationsPath
	}
	return key
}

func accessJSON(spec *authorizationv1.SubjectAccessReviewSpec) string {
	text, _ := json.Marshal(spec) // Strings, lists and maps of strings always encode.
	return string(text)
}

// QueryTo writes a rule's query for the wire.
func QueryTo(query *rules.Query) *gavelv1.Query {
	switch {
	case query.Access != nil:
		return &gavelv1.Query{Subject: &gavelv1.Query_Access{Access: gavelv1.JSONObject(accessJSON(query.Access))}}
	case query.Schema:
		return &gavelv1.Query{Subject: &gavelv1.Query_Schema{Schema: kindTo(query.Kind)}}
	}
	objects := &gavelv1.ObjectQuery{Kind: kindTo(query.Kind), Namespace: query.Namespace, Fresh: query.Fresh, Large: query.Large}
	switch selecting := query.Selecting; {
	case query.Name != "":
		objects.Filter = &gavelv1.ObjectQuery_Name{Name: query.Name}
	case query.LabelSelector != "":
		objects.Filter = &gavelv1.ObjectQuery_LabelSelector{LabelSelector: query.LabelSelector}
	case query.Having.Path != "":
		objects.Filter = &gavelv1.ObjectQuery_Having{Having: &gavelv1.PathMatch{Path: query.Having.Path, Values: query.Having.Values}}
	case selecting.Namespace != "":
		objects.Filter = &gavelv1.ObjectQuery_Selecting{Selecting: &gavelv1.NamespaceSelection{
			Namespace: selecting.Namespace, LabelsPath: selecting.LabelsPath, AnnotationsPath: selecting.AnnotationsPath,
		}}
	}
	return &gavelv1.Query{Subject: &gavelv1.Query_Objects{Objects: objects}}
}

// QueryFrom reads the query of a fact.
func QueryFrom(query *gavelv1.Query) (rules.Query, error) {
	switch subject := query.GetSubject().(type) {
	case *gavelv1.Query_Objects:
		objects, selecting := subject.Objects, subject.Objects.GetSelecting()
		return rules.Query{
			Kind:          kindFrom(objects.GetKind()),
			Namespace:     objects.GetNamespace(),
			Name:          objects.GetName(),
			Fresh:         objects.GetFresh(),
			Large:         objects.GetLarge(),
			LabelSelector: objects.GetLabelSelector(),
			Having:        rules.PathMatch{Path: objects.GetHaving().GetPath(), Values: objects.GetHaving().GetValues()},
			Selecting: rules.NamespaceSelection{
				Namespace: selecting.GetNamespace(), LabelsPath: selecting.GetLabelsPath(), AnnotationsPath: selecting.GetAnnotationsPath(),
			},
		}, nil
	case *gavelv1.Query_Schema:
		return rules.Query{Kind: kindFrom(subject.Schema), Schema: true}, nil
	case *gavelv1.Query_Access:
		object, err := Object(subject.Access)
		if err != nil {
			return rules.Query{}, err
		}
		spec, err := rules.As[authorizationv1.SubjectAccessReviewSpec](object)
		return rules.Query{Access: spec}, err
	default:
		return rules.Query{}, errors.New("it has no query")
	}
}

// ReadTo writes a rule's declared read for the wire.
func ReadTo(read rules.Read) *gavelv1.Read {
	switch {
	case read.Access:
		return &gavelv1.Read{Subject: gavelv1.Read_SUBJECT_ACCESS}
	case read.Schema:
		return &gavelv1.Read{Subject: gavelv1.Read_SUBJECT_SCHEMA}
	}
	return &gavelv1.Read{
		Kind: kindTo(read.Kind), Namespace: read.Namespace, Name: read.Name, LabelSelector: read.LabelSelector,
		Indexes: read.Indexes, Fields: read.Fields, Fresh: read.Fresh, Ledger: read.Ledger, Large: read.Large,
	}
}

// QueryOf returns the query that a fact answers.
func QueryOf(fact *gavelv1.Fact) (rules.Query, error) {
	query, err := QueryFrom(fact.GetQuery())
	if err == nil && fact.GetAnswer() == nil {
		err = errors.New("it has no answer")
	}
	return query, err
}
