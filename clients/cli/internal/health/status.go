// Package health judges an installation by what its replicas report and what is registered.
package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// Status is what gavel status prints.
type Status struct {
	Replicas       []installation.Replica   `json:"replicas"`
	Configurations []Configuration          `json:"configurations"`
	Breakglass     *installation.Suspension `json:"breakglass,omitempty"`
	// Audit is nil if none has been published. Its problems are not the installation's, since no write depends on it.
	Audit *installation.Audit `json:"audit,omitempty"`
	// Problems is empty when all is well.
	Problems []string `json:"problems"`
	// Unchecked says what could not be looked into, and why.
	Unchecked []string `json:"unchecked,omitempty"`

	// namespace is empty if it is not known.
	namespace string
	// probeNamespace is empty if no webhook takes the probe.
	probeNamespace string
	unreachable    error
}

// Configuration outlines a webhook configuration that exists.
type Configuration struct {
	Kind        installation.Kind `json:"kind"`
	Name        string            `json:"name"`
	Webhooks    int               `json:"webhooks"`
	Fingerprint string            `json:"fingerprint"`
}

var kinds = []installation.Kind{installation.Validating, installation.Mutating}

// Read looks for replicas in the given namespace, else in the one that is registered, else in all.
func Read(ctx context.Context, leases coordinationclient.LeasesGetter, configurations installation.Configurations, namespace string) (*Status, error) {
	status := &Status{Configurations: []Configuration{}, Problems: []string{}}
	for _, kind := range kinds {
		found, err := configurations.Get(ctx, kind)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		namespace = cmp.Or(namespace, found.Annotations[installation.NamespaceAnnotation])
		status.Breakglass = cmp.Or(status.Breakglass, installation.SuspensionOf(found))
		status.Configurations = append(status.Configurations,
			Configuration{kind, found.Name, installation.CountWebhooks(found), found.Annotations[installation.FingerprintAnnotation]})
		if installation.HasProbe(found) {
			status.probeNamespace = found.Annotations[installation.NamespaceAnnotation]
		}
	}
	status.namespace = namespace
	var err error
	status.Replicas, err = installation.Replicas{Leases: leases.Leases(namespace), Name: configurations.Name}.List(ctx)
	return status, err
}

// ReadAudit adds what the last published audit says of itself.
func (s *Status) ReadAudit(ctx context.Context, leases coordinationclient.LeasesGetter, name string) {
	var err error
	if s.Audit, err = (installation.Audits{Leases: leases.Leases(s.namespace), Name: name}).Last(ctx); err != nil {
		s.Unchecked = append(s.Unchecked, "the age of the audit: "+err.Error())
	}
}

// Probe has the API server call the webhook, which no replica can do for itself. Call it before Diagnose.
func (s *Status) Probe(ctx context.Context, events coreclient.EventsGetter) {
	if s.probeNamespace == "" {
		return
	}
	switch err := installation.Probe(ctx, events, s.probeNamespace); {
	case err == nil:
	case installation.IsUnreachable(err):
		s.unreachable = err
	default:
		s.Unchecked = append(s.Unchecked, "whether the API server can reach the webhook: "+err.Error())
	}
}

// Diagnose fills in Problems. The time is the API server's.
func (s *Status) Diagnose(now time.Time) {
	var revisions []string
	for _, replica := range s.Replicas {
		switch {
		case !replica.AliveAt(now):
			s.complain("%s has not reported since %s", replica.Name, stamp(replica.Reported))
		case !replica.Draining:
			revisions = append(revisions, cmp.Or(replica.Revision, "none"))
			s.diagnoseReplica(replica)
		}
	}
	slices.Sort(revisions)
	if revisions = slices.Compact(revisions); len(revisions) == 0 {
		s.complain("no replica is running")
	} else if len(revisions) > 1 {
		s.complain("the replicas hold different revisions: %s", strings.Join(revisions, ", "))
	}
	if s.unreachable != nil {
		s.complain("the API server cannot reach the webhook: %v", s.unreachable)
	}
	if suspension := s.Breakglass; suspension.ActiveAt(now) {
		s.complain("breakglass: enforcement is suspended until %s, by %s: %s", stamp(suspension.Until), cmp.Or(suspension.By, "an unknown user"), suspension.Reason)
	} else if suspension != nil {
		s.complain("breakglass: enforcement is still suspended, as no adapter has restored it since %s", stamp(suspension.Until))
	}
}

func (s *Status) diagnoseReplica(replica installation.Replica) {
	complainOf := func(what, problem string) {
		if problem != "" {
			s.complain("%s: %s: %s", replica.Name, what, problem)
		}
	}
	complainOf("not ready", replica.ReadyError)
	complainOf("the newest policies did not load", replica.LoadError)
	complainOf("policies", replica.SyncError)
	if replica.Synced != nil {
		for _, refusal := range replica.Synced.Refusals {
			complainOf("policies", refusal)
		}
	}
	for _, cache := range replica.Caches {
		complainOf("cache of "+cache.Name, cache.Error)
	}
	for _, problem := range replica.ReadErrors {
		complainOf("live reads", problem)
	}
	for _, problem := range replica.LedgerErrors {
		complainOf("the ledger cannot write", problem)
	}
	complainOf("certificate", replica.Certificate.Error)
	complainOf("registration", s.registrationProblem(replica))
}

func (s *Status) registrationProblem(replica installation.Replica) string {
	switch wanted := replica.Registration; {
	case wanted == nil:
		return ""
	case wanted.Error != "":
		return wanted.Error
	case len(s.Configurations) < len(kinds):
		return "a webhook configuration is missing"
	case slices.ContainsFunc(s.Configurations, func(c Configuration) bool { return c.Fingerprint != wanted.Fingerprint }):
		return "the registered webhooks are not those that its revision needs"
	default:
		return ""
	}
}

func (s *Status) complain(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

func stamp(moment time.Time) string { return moment.UTC().Format(time.RFC3339) }
