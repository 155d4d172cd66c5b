package adapter

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/ledger"
	"github.com/gavel-policy/gavel/adapter/internal/register"
	"github.com/gavel-policy/gavel/clients/facts"
	"github.com/gavel-policy/gavel/clients/gavel"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// What a zero value in Options stands for.
const (
	DefaultName                = installation.DefaultName
	DefaultMaxInFlightRequests = 256
	DefaultMaxInFlightBytes    = 64 << 20
	DefaultCertificateLifetime = 90 * 24 * time.Hour
	DefaultCALifetime          = 10 * 365 * 24 * time.Hour
	DefaultWebhookTimeout      = 10 * time.Second
	DefaultServicePort         = 443
	DefaultReservationExpiry   = ledger.DefaultExpiry
	DefaultRecountInterval     = ledger.DefaultRecountInterval
)

// minLifetime leaves time, in a certificate's last third, to renew it and to have the new one trusted.
const minLifetime = 30 * time.Second

// Options configure an Adapter. Only Server is required.
type Options struct {
	Server gavel.Decider
	// Cluster supplies the facts, and holds the ledger and the adapter's own objects. How soon a silent
	// connection is noticed depends on client-go's HTTP2_ variables, which gavel adapter sets.
	Cluster *rest.Config
	// Namespace, required with Cluster, is where those objects go.
	Namespace string
	// State supplies the facts when there is no Cluster. With neither, a rule that needs one fails.
	State facts.Source

	// Name is that of the webhook configurations, and begins those of the Secret and the Leases.
	Name string
	// Registration is nil if someone else keeps the webhook configurations.
	Registration *Registration

	// Policies is nil if the server gets its files in some other way.
	Policies *PolicyConfigMap
	// Objects is nil unless the cluster's policy objects count too.
	Objects *PolicyObjects
	// Decide is nil unless other programs may ask the adapter for decisions.
	Decide *DecideOptions
	// PodName and PodUID say which pod the adapter is in. That pod then owns the replica's Lease, and
	// the rules' webhooks are first registered only when the API server has reached the Service.
	PodName, PodUID string

	// CertificateDir holds tls.crt, tls.key and perhaps ca.crt. Without it the adapter makes its own.
	CertificateDir                  string
	CertificateLifetime, CALifetime time.Duration

	MaxInFlightRequests, MaxInFlightBytes int64
	ReservationExpiry, RecountInterval    time.Duration

	// Version identifies the build in the replica's report.
	Version string
	Logger  *zap.Logger
	Metrics prometheus.Registerer
	// Tracing, when set, continues the API server's trace.
	Tracing trace.TracerProvider
}

// PolicyConfigMap has the adapter hand the files of a ConfigMap in its namespace to a server beside it.
type PolicyConfigMap struct {
	Name string
	// Dir is the path that the server reads. The adapter makes it a link, in a folder that both can reach.
	Dir string
	// LastGood, if set, names an existing ConfigMap that gets a copy of each version that the server loads.
	LastGood string
}

// Registration says how the API server is to call the adapter.
type Registration struct {
	// Either Service, as "namespace/name", or URL is set.
	Service     string
	ServicePort int32
	URL         string
	// Timeout is whole seconds, from 1 to 30.
	Timeout time.Duration
	// ExcludedNamespaces are never judged. Nor is the adapter's own, or its Service's.
	ExcludedNamespaces []string
}

func (o Options) withDefaults() (Options, error) {
	o.Name, o.Logger = cmp.Or(o.Name, DefaultName), cmp.Or(o.Logger, zap.NewNop())
	o.MaxInFlightRequests = cmp.Or(o.MaxInFlightRequests, DefaultMaxInFlightRequests)
	o.MaxInFlightBytes = cmp.Or(o.MaxInFlightBytes, DefaultMaxInFlightBytes)
	o.CertificateLifetime = cmp.Or(o.CertificateLifetime, DefaultCertificateLifetime)
	o.CALifetime = cmp.Or(o.CALifetime, DefaultCALifetime)
	if o.Metrics == nil {
		o.Metrics = prometheus.NewRegistry()
	}
	switch {
	case o.Server == nil:
		return o, errors.New("the adapter needs a server")
	case o.Cluster != nil && o.State != nil:
		return o, errors.New("facts come from a cluster or from state files, not both")
	case o.Cluster == nil && o.Registration != nil:
		return o, errors.New("registering needs a cluster, not state files")
	case o.Policies != nil && (o.Cluster == nil || o.Policies.Name == "" || o.Policies.Dir == ""):
		return o, errors.New("taking the policies from a ConfigMap needs a cluster, its name, and a path for its files")
	case o.Policies != nil && o.Policies.Name == o.Policies.LastGood:
		return o, errors.New("the last good policies need a ConfigMap of their own")
	case o.Objects != nil && (o.Cluster == nil || o.Objects.Dir == ""):
		return o, errors.New("syncing policy objects needs a cluster, and a folder for them")
	case o.MaxInFlightRequests < 0 || o.MaxInFlightBytes < 0:
		return o, errors.New("the limits on requests and bytes in flight must be positive")
	case min(o.CertificateLifetime, o.CALifetime) < minLifetime:
		return o, fmt.Errorf("a certificate's lifetime must be at least %s", minLifetime)
	case o.Cluster != nil:
		return o, cmp.Or(checkName("the name", o.Name), checkName("the namespace", o.Namespace))
	}
	return o, nil
}

func checkName(what, name string) error {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return fmt.Errorf("%s %q: %s", what, name, problems[0])
	}
	return nil
}

// endpoint also returns the host for which the API server expects a certificate.
func (r *Registration) endpoint(ownNamespace string) (endpoint register.Endpoint, host string, err error) {
	endpoint = register.Endpoint{
		URL: r.URL, Timeout: cmp.Or(r.Timeout, DefaultWebhookTimeout), ExcludedNamespaces: slices.Concat(r.ExcludedNamespaces, []string{ownNamespace}),
		Namespace: ownNamespace,
	}
	for _, namespace := range r.ExcludedNamespaces {
		if err := checkName("the excluded namespace", namespace); err != nil {
			return endpoint, "", err
		}
	}
	switch {
	case endpoint.Timeout%time.Second != 0 || endpoint.Timeout < time.Second || endpoint.Timeout > 30*time.Second:
		return endpoint, "", fmt.Errorf("the webhook timeout is %s: it must be whole seconds, from 1s to 30s", endpoint.Timeout)
	case (r.Service == "") == (r.URL == ""):
		return endpoint, "", errors.New("register either a Service or a URL")
	case r.URL != "":
		parsed, err := url.Parse(r.URL)
		if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil || parsed.RawQuery+parsed.Fragment != "" {
			return endpoint, "", fmt.Errorf("the URL to register is %q: expected one such as https://gavel.example.com:8443", r.URL)
		}
		return endpoint, parsed.Hostname(), nil
	}
	namespace, name, _ := strings.Cut(r.Service, "/")
	if checkName("", namespace) != nil || checkName("", name) != nil {
		return endpoint, "", fmt.Errorf("the Service to register is %q: expected namespace/name", r.Service)
	}
	endpoint.Service = &registrationv1.ServiceReference{Namespace: namespace, Name: name, Port: new(cmp.Or(r.ServicePort, DefaultServicePort))}
	endpoint.ExcludedNamespaces = append(endpoint.ExcludedNamespaces, namespace)
	return endpoint, name + "." + namespace + ".svc", nil
}
