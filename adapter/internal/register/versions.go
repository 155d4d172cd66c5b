package register

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gavel-policy/gavel/internal/kube/kinds"
	gavelv1 "github.com/gavel-policy/gavel/proto/gavel/v1"
)

// servedResources asks the API server what it serves. A group that it leaves out is registered as its rules name it.
type servedResources = func() ([]kinds.Resource, error)

// versionsOf is keyed by rules that have only a group, a name and a subresource.
func versionsOf(served []kinds.Resource) map[webhookRule][]string {
	versions := map[webhookRule][]string{}
	for _, r := range served {
		for _, subresource := range append([]string{""}, r.Subresources...) {
			key := webhookRule{group: r.Group, name: r.Name, subresource: subresource, scope: wildcard}
			versions[key] = append(versions[key], r.Version)
		}
	}
	return versions
}

// agreeOnVersions has a request sent in a version that all of its rules name: the server cannot
// convert, and the API server converts only for a webhook that does not name the user's version.
// So a class that names more versions is preceded by a version-pinned copy that names only the agreed ones.
func agreeOnVersions(classes []class, served servedResources) ([]class, error) {
	var converted []webhookRule
	for _, c := range classes {
		if !c.exactVersion {
			converted = append(converted, c.rules...)
		}
	}
	if !mayConvert(converted) {
		return classes, nil
	}
	resources, err := served()
	if err != nil {
		return nil, fmt.Errorf("discovering API versions: %w", err)
	}
	agreed := agreements(converted, versionsOf(resources))
	var withPinned []class
	for _, c := range classes {
		pinned := c
		pinned.rules, pinned.versionPinned = nil, true
		for _, agreement := range agreed {
			for _, r := range c.rules {
				if !c.exactVersion && r.overlaps(agreement) && r.namesVersion(agreement.firstVersion()) {
					narrowed := agreement
					narrowed.scope = r.scope
					pinned.rules = append(pinned.rules, narrowed)
				}
			}
		}
		pinned.rules = unite(pinned.rules)
		withPinned = append(withPinned, pinned, c)
	}
	return withPinned, nil
}

// mayConvert tells whether a request that might be converted is of interest twice.
func mayConvert(rules []webhookRule) bool {
	for i, r := range rules {
		// The core group has only ever had one version.
		if r.group != "" && r.versions != wildcard &&
			(slices.ContainsFunc(rules[:i], r.overlaps) || slices.ContainsFunc(rules[i+1:], r.overlaps)) {
			return true
		}
	}
	return false
}

// agreements lists each served resource and operation for which the rules rule some version out.
func agreements(wanted []webhookRule, versions map[webhookRule][]string) (agreed []webhookRule) {
	for subject, served := range versions {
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

func (r webhookRule) firstVersion() string {
	first, _, _ := strings.Cut(r.versions, ",")
	return first
}
