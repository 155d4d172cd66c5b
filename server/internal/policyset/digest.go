package policyset

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gavel-policy/gavel/internal/stored/policyapi"
	"github.com/gavel-policy/gavel/rules"
)

const (
	revisionBytes      = 4
	ruleDigestBytes    = 8
	contentDigestBytes = 8
)

// sumOf passes over what a cluster adds, so that an exported object is the same policy as its file.
func sumOf(object *rules.Object) string {
	content := object.Unstructured()
	if content.GetUID() != "" && content.GetAPIVersion() == policyapi.APIVersion {
		delete(content.Object, "status")
		for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "annotations", "labels", "finalizers"} {
			unstructured.RemoveNestedField(content.Object, "metadata", key)
		}
	}
	canonical, _ := content.MarshalJSON() // What was parsed as JSON encodes again.
	return fmt.Sprintf("%x", sha256.Sum256(canonical))
}

func sumsOf(sources ...document) (sums []string) {
	for _, source := range sources {
		sums = append(sums, source.sum)
	}
	return sums
}

// clusterWide leaves out the namespaces' own.
func (d *documents) clusterWide() []document {
	all := slices.Concat(d.ruleDocuments, d.exceptionDocuments, d.others)
	for _, language := range d.languages {
		all = append(all, language.documents...)
	}
	return all
}

// contentDigest hashes the documents alone, so every build gives the same.
func (l *loader) contentDigest() string {
	digests := sumsOf(slices.Concat(l.clusterWide(), l.namespacedDocuments)...)
	slices.Sort(digests)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", digests))
	return hex.EncodeToString(sum[:contentDigestBytes])
}

// ruleDigests hashes what each rule depends on, whatever the order of the documents, or their files.
func (l *loader) ruleDigests(environment string) map[string]string {
	own := map[string][]string{}
	for _, policy := range l.policies {
		own[policy.name] = append(own[policy.name], sumsOf(policy.documents...)...)
		if l.isInShadow(policy) {
			own[policy.name] = append(own[policy.name], string(policyapi.Shadow))
		}
	}
	for _, exception := range l.exceptions {
		for _, rule := range exception.Rules {
			own[rule] = append(own[rule], exception.source.sum)
		}
	}
	byRule := map[string]string{}
	for rule, digests := range own {
		byRule[rule] = l.sum(append(digests, environment), ruleDigestBytes)
	}
	return byRule
}

func (l *loader) sum(digests []string, bytes int) string {
	slices.Sort(digests)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", l.Build, l.CEL.KubernetesVersion, l.Controllers, digests))
	return hex.EncodeToString(sum[:bytes])
}
