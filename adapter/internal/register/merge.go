package register

import (
	"crypto/x509"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// termsAnnotation lists the selector terms that Gavel wrote, by webhook, so that the rest are known to be a platform's.
const termsAnnotation = "gavel.dev/own-terms"

type ownTerms struct {
	Namespaces []string `json:"namespaces,omitempty"`
	Objects    []string `json:"objects,omitempty"`
}

// applyTo replaces the configuration's webhooks, and keeps the selector terms and match conditions
// that others have added. A new webhook inherits those of the first old one. CA bundles are left empty.
func (p *Plan) applyTo(configuration *installation.Configuration) {
	var written map[string]ownTerms
	_ = json.Unmarshal([]byte(configuration.Annotations[termsAnnotation]), &written) // With no record, every term is kept.
	old, writing := configuration.Webhooks, map[string]ownTerms{}
	configuration.Webhooks = nil
	for _, planned := range p.webhooksOf(installation.Kind(configuration.Kind)) {
		webhook := *planned.DeepCopy()
		writing[webhook.Name] = ownTerms{
			recordsOf(webhook.NamespaceSelector), recordsOf(webhook.ObjectSelector),
		}
		if len(old) > 0 {
			before := old[max(0, slices.IndexFunc(old, func(w registrationv1.MutatingWebhook) bool { return w.Name == webhook.Name }))]
			keepAddedTerms(webhook.NamespaceSelector, before.NamespaceSelector, written[before.Name].Namespaces)
			keepAddedTerms(webhook.ObjectSelector, before.ObjectSelector, written[before.Name].Objects)
			webhook.MatchConditions = keepAdded(webhook.MatchConditions, before.MatchConditions,
				func(c registrationv1.MatchCondition) bool { return strings.HasPrefix(c.Name, conditionPrefix) })
		}
		configuration.Webhooks = append(configuration.Webhooks, webhook)
	}
	record, _ := json.Marshal(writing) // Strings always encode.
	metav1.SetMetaDataAnnotation(&configuration.ObjectMeta, termsAnnotation, string(record))
	metav1.SetMetaDataAnnotation(&configuration.ObjectMeta, installation.FingerprintAnnotation, p.Fingerprint)
}

func keepAddedTerms(planned, before *metav1.LabelSelector, written []string) {
	planned.MatchLabels = before.MatchLabels // Gavel writes only expressions.
	planned.MatchExpressions = keepAdded(planned.MatchExpressions, before.MatchExpressions,
		func(t term) bool {
			return slices.Contains(written, recordOf(t)) || slices.Contains(written, termText(t))
		})
}

// recordOf shortens a term that lists many namespaces, since all annotations together may have only 256 KiB.
func recordOf(t term) string {
	const maxLength = 1000
	text := termText(t)
	if len(text) > maxLength {
		return digest([]byte(text))
	}
	return text
}

func recordsOf(written *metav1.LabelSelector) (records []string) {
	for _, t := range written.MatchExpressions {
		records = append(records, recordOf(t))
	}
	return records
}

// keepAdded leaves entries in the order found, so that no write is spent on their order.
func keepAdded[Entry any](planned, before []Entry, wasOurs func(Entry) bool) []Entry {
	has := func(entries []Entry, entry Entry) bool {
		return slices.ContainsFunc(entries, func(other Entry) bool { return equality.Semantic.DeepEqual(entry, other) })
	}
	merged := slices.DeleteFunc(slices.Clone(before), func(entry Entry) bool { return wasOurs(entry) && !has(planned, entry) })
	for _, entry := range planned {
		if !has(merged, entry) {
			merged = append(merged, entry)
		}
	}
	return merged
}

// rootsByDigest is a CA bundle as a set.
type rootsByDigest map[string]*x509.Certificate

func (r rootsByDigest) add(roots []*x509.Certificate) rootsByDigest {
	for _, root := range roots {
		r[digest(root.Raw)] = root
	}
	return r
}

func (r rootsByDigest) digests() []string { return slices.Sorted(maps.Keys(r)) }

func (r rootsByDigest) sorted() (roots []*x509.Certificate) {
	for _, key := range r.digests() {
		roots = append(roots, r[key])
	}
	return roots
}

func rootsIn(configuration *installation.Configuration) rootsByDigest {
	found := rootsByDigest{}
	for _, webhook := range configuration.Webhooks {
		roots, _ := certutil.ParseCertsPEM(webhook.ClientConfig.CABundle) // An unreadable bundle is replaced.
		found.add(roots)
	}
	return found
}
