package register

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// adopt makes Gavel's namespace the configuration's owner, so that deleting the namespace cannot
// leave a webhook that nobody answers.
func (r *Registrar) adopt(ctx context.Context, configuration *installation.Configuration) error {
	if configuration.Annotations[installation.NamespaceAnnotation] == r.options.Namespace {
		return nil
	}
	namespace, err := r.ownNamespace(ctx)
	if err != nil {
		return err
	}
	if namespace.DeletionTimestamp != nil {
		return fmt.Errorf("the adapter's namespace, %s, is being deleted", namespace.Name)
	}
	metav1.SetMetaDataAnnotation(&configuration.ObjectMeta, installation.NamespaceAnnotation, namespace.Name)
	configuration.OwnerReferences = append(configuration.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID})
	return nil
}

// Retire deletes the configurations if Gavel's namespace is being deleted. The garbage collector would
// wait for the namespace to be gone, which one stuck finalizer can put off for ever.
func (r *Registrar) Retire(ctx context.Context) error {
	namespace, err := r.ownNamespace(ctx)
	if err != nil {
		return err
	}
	if namespace.DeletionTimestamp == nil {
		return nil
	}
	for _, kind := range []installation.Kind{installation.Mutating, installation.Validating} {
		configuration, err := r.options.Configurations.Get(ctx, kind)
		if err == nil && configuration.Annotations[installation.NamespaceAnnotation] == namespace.Name {
			err = r.options.Configurations.Delete(ctx, configuration)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	r.options.Logger.Warn("Gavel's namespace is being deleted, so its webhook configurations were deleted too")
	return nil
}

func (r *Registrar) ownNamespace(ctx context.Context) (*corev1.Namespace, error) {
	namespace, err := r.options.Core.Namespaces().Get(ctx, r.options.Namespace, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading Gavel's namespace: %w", err)
	}
	return namespace, nil
}
