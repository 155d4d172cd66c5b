package audit

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/internal/kube/factquery"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/kube/manifest"
	"github.com/gavel-policy/gavel/internal/kube/resourcerule"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// State is files that stand for the cluster.
type State struct {
	facts *facts.Files
	// documents has the last of each name, as the facts do.
	documents map[schema.GroupVersionKind]map[objectName]*manifest.Document
}

// ReadState reports every mistake in the files.
func ReadState(documents iter.Seq2[*manifest.Document, error]) (*State, error) {
	s := &State{facts.NewFiles(), map[schema.GroupVersionKind]map[objectName]*manifest.Document{}}
	var errs []error
	for document, err := range documents {
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if err := s.facts.Add(document.JSON); err != nil {
			errs = append(errs, &manifest.Error{File: document.File, Line: document.Line, Message: err.Error()})
			continue
		}
		kind := schema.FromAPIVersionAndKind(document.APIVersion, document.Kind)
		if s.documents[kind] == nil {
			s.documents[kind] = map[objectName]*manifest.Document{}
		}
		s.documents[kind][objectName{document.Namespace, document.Name}] = document
	}
	return s, errors.Join(errs...)
}

// useState stands in for discovery.
func (a *auditor) useState(description *gavelv1.DescribeResponse) {
	custom := map[schema.GroupKind]kinds.Resource{}
	define := func(definition []byte) {
		// One that is not whole leaves its kind unknown.
		if versions, err := kinds.FromCRD(definition); err == nil {
			custom[versions[0].GroupKind()] = versions[0]
		}
	}
	for _, definition := range description.GetDefinitions() {
		define([]byte(definition.GetJson()))
	}
	for _, document := range a.State.documents[apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")] {
		define(document.JSON)
	}
	scopes, _ := auditable(description.GetInterests())
	a.served = &servedResources{versions: map[schema.GroupKind][]kinds.Resource{}, isFiles: true}
	for _, kind := range slices.SortedFunc(maps.Keys(a.State.documents), compareKinds) {
		resource, known := kinds.ByKind(kind)
		if !known {
			resource, known = custom[kind.GroupKind()]
			resource.Version = kind.Version
		}
		if !known {
			resource = a.State.guessResource(kind)
			if slices.ContainsFunc(scopes, func(scope *gavelv1.ResourceRule) bool {
				return resourcerule.Has(scope.GetGroups(), kind.Group) && !resourcerule.Covers(scope, resource.GroupResource(), "")
			}) {
				a.fail("kind %s of %s is not known, and a rule may match it: supply its CustomResourceDefinition", kind.Kind, kind.GroupVersion())
			}
		}
		a.served.versions[kind.GroupKind()] = append(a.served.versions[kind.GroupKind()], resource)
	}
}

func compareKinds(a, b schema.GroupVersionKind) int {
	return slices.Compare([]string{a.Group, a.Kind, a.Version}, []string{b.Group, b.Kind, b.Version})
}

func (s *State) guessResource(kind schema.GroupVersionKind) kinds.Resource {
	resource := kinds.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: kinds.GuessPlural(kind.Kind)}
	for name := range s.documents[kind] {
		resource.Namespaced = resource.Namespaced || name.namespace != ""
	}
	return resource
}

// page lists a resource's objects as the rules' facts have them, with the API server's defaults.
func (s *State) page(listed kinds.Resource, options kubeclient.ListOptions) (page kubeclient.Page[*item], _ error) {
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return page, err
	}
	documents := s.documents[listed.GroupVersionKind()]
	for _, name := range slices.SortedFunc(maps.Keys(documents), objectName.compare) {
		namespace := name.namespace
		if listed.Namespaced && namespace == "" {
			namespace = metav1.NamespaceDefault
		}
		fact := s.facts.Peek(factquery.Named(listed.GroupVersionKind(), namespace, name.name))
		if len(fact.GetFound().GetItems()) == 0 {
			return page, fmt.Errorf("%s: %s", documents[name].Source(), fact.GetUnavailable().GetDetail())
		}
		found := &item{text: []byte(fact.GetFound().GetItems()[0].GetJson())}
		var labelled struct {
			Metadata struct {
				Labels labels.Set `json:"labels"`
			} `json:"metadata"`
		}
		if err := errors.Join(json.Unmarshal(found.text, found), json.Unmarshal(found.text, &labelled)); err != nil {
			return page, fmt.Errorf("%s: %w", documents[name].Source(), err)
		}
		if selector.Matches(labelled.Metadata.Labels) && (options.Namespace == "" || options.Namespace == namespace) {
			page.Items = append(page.Items, found)
		}
	}
	return page, nil
}

func (n objectName) compare(other objectName) int {
	return slices.Compare([]string{n.namespace, n.name}, []string{other.namespace, other.name})
}
