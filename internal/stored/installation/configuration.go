// Package installation holds the formats of the cluster objects that adapters and the CLI share.
package installation

import (
	"context"
	"fmt"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// DefaultName names an installation's webhook configurations, and begins its other objects' names.
const DefaultName = "gavel"

// SettleTime is for the API servers to take up a webhook configuration, which they do not report.
const SettleTime = time.Second

// Annotations of a webhook configuration.
const (
	// NamespaceAnnotation is where the replicas keep their objects. Only an adapter sets it.
	NamespaceAnnotation = "gavel.dev/namespace"
	// FingerprintAnnotation identifies the set of webhooks that is registered.
	FingerprintAnnotation = "gavel.dev/fingerprint"
)

// Kind is one of the two kinds of webhook configuration.
type Kind string

// An installation has one configuration of each kind, even if it holds no webhooks.
const (
	Mutating   Kind = "MutatingWebhookConfiguration"
	Validating Kind = "ValidatingWebhookConfiguration"
)

// Configuration is of either kind: a validating webhook is a mutating one with no reinvocation policy.
type Configuration = registrationv1.MutatingWebhookConfiguration

// IsKept tells whether an adapter has taken charge of the configuration.
func IsKept(configuration *Configuration) bool {
	return configuration.Annotations[NamespaceAnnotation] != ""
}

// Configurations reads and writes an installation's webhook configurations.
type Configurations struct {
	Client dynamic.Interface
	Name   string
}

// Resource is the one that serves the kind.
func (k Kind) Resource() schema.GroupVersionResource {
	return registrationv1.SchemeGroupVersion.WithResource(strings.ToLower(string(k)) + "s")
}

func (c Configurations) resource(kind Kind) dynamic.ResourceInterface {
	return c.Client.Resource(kind.Resource())
}

// Get reads from the API server.
func (c Configurations) Get(ctx context.Context, kind Kind) (*Configuration, error) {
	object, err := c.resource(kind).Get(ctx, c.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", kind, c.Name, err)
	}
	configuration := new(Configuration)
	return configuration, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, configuration)
}

// Blank returns a configuration for Save to create.
func (c Configurations) Blank(kind Kind) *Configuration {
	return &Configuration{
		TypeMeta:   metav1.TypeMeta{APIVersion: registrationv1.SchemeGroupVersion.String(), Kind: string(kind)},
		ObjectMeta: metav1.ObjectMeta{Name: c.Name},
	}
}

// Save creates a blank configuration, or updates one from Get if it has not changed since.
func (c Configurations) Save(ctx context.Context, configuration *Configuration) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(configuration)
	if err != nil {
		return err
	}
	resource, object := c.resource(Kind(configuration.Kind)), &unstructured.Unstructured{Object: content}
	if configuration.ResourceVersion == "" {
		_, err = resource.Create(ctx, object, metav1.CreateOptions{})
	} else {
		_, err = resource.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing %s %s: %w", configuration.Kind, c.Name, err)
	}
	return nil
}

// Delete removes a configuration from Get, but not one that has taken its name since.
func (c Configurations) Delete(ctx context.Context, configuration *Configuration) error {
	same := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &configuration.UID}}
	if err := c.resource(Kind(configuration.Kind)).Delete(ctx, c.Name, same); err != nil {
		return fmt.Errorf("deleting %s %s: %w", configuration.Kind, c.Name, err)
	}
	return nil
}
