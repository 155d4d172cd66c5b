package register

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// servedVersions asks the API server, at most once, in which versions it serves each resource.
type servedVersions struct {
	cluster discovery.ServerResourcesInterface
	// found is keyed by resources that have only a group, a name and a subresource.
	found map[resource][]string
}

func (s *servedVersions) get() (map[resource][]string, error) {
	if s.found != nil {
		return s.found, nil
	}
	_, lists, err := s.cluster.ServerGroupsAndResources()
	// A group that cannot be discovered is registered as its rules name it.
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("discovering API versions: %w", err)
	}
	s.found = map[resource][]string{}
	for _, list := range lists {
		groupVersion, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, listed := range list.APIResources {
			key := resource{group: groupVersion.Group, scope: wildcard}
			key.name, key.subresource, _ = strings.Cut(listed.Name, "/")
			s.found[key] = append(s.found[key], groupVersion.Version)
		}
	}
	return s.found, nil
}

// agreeOnVersions has a request sent in a version that all of its rules name: the server cannot
// convert, and the API server converts only for a webhook that does not name the user's version.
// So a class that names more versions is preceded by a twin that names only the agreed ones.
func agreeOnVersions(classes []class, served *servedVersions) ([]class, error) {
	var converted []resource
	for _, c := range classes {
		if !c.exactVersion {
			converted = append(converted, c.resources...)
		}
	}
	if !mayConvert(converted) {
		return classes, nil
	}
	versionsOf, err := served.get()
	if err != nil {
		return nil, err
	}
	agreed := agreements(converted, versionsOf)
	var withTwins []class
	for _, c := range classes {
		twin := c
		twin.resources, twin.twin = nil, true
		for _, agreement := range agreed {
			for _, r := range c.resources {
				if !c.exactVersion && r.overlaps(agreement) && r.namesVersion(agreement.firstVersion()) {
					narrowed := agreement
					narrowed.scope = r.scope
					twin.resources = append(twin.resources, narrowed)
				}
			}
		}
		twin.resources = unite(twin.resources)
		withTwins = append(withTwins, twin, c)
	}
	return withTwins, nil
}

// mayConvert tells whether a request that might be converted is of interest twice.
func mayConvert(resources []resource) bool {
	for i, r := range resources {
		// The core group has only ever had one version.
		if r.group != "" && r.versions != wildcard &&
			(slices.ContainsFunc(resources[:i], r.overlaps) || slices.ContainsFunc(resources[i+1:], r.overlaps)) {
			return true
		}
	}
	return false
}

// agreements lists each served resource and operation for which the rules rule some version out.
func agreements(wanted []resource, versionsOf map[resource][]string) (agreed []resource) {
	for subject, served := range versionsOf {
		for operation := gavelv1.Operation_OPERATION_CREATE; operation <= gavelv1.Operation_OPERATION_CONNECT && len(served) > 1; operation++ {
			subject.operations = 1 << operation
			common := slices.Sorted(slices.Values(served))
			for _, r := range wanted {
				if r.overlaps(subject) && slices.ContainsFunc(served, r.namesVersion) {
					common = slices.DeleteFunc(common, func(version string) bool { return !r.namesVersion(version) })
				}
			}
			if len(common) > 0 && len(common) < len(served) {
				subject.versions, subject.served = strings.Join(common, ","), true
				agreed = append(agreed, subject)
			}
		}
	}
	return agreed
}

func (r resource) firstVersion() string {
	first, _, _ := strings.Cut(r.versions, ",")
	return first
}
