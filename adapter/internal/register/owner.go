package register

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gavel-policy/gavel/internal/stored/installation"
)

// adopt marks the configuration as this installation's. Gavel's namespace becomes its owner, so that deleting the
// namespace cannot leave a webhook that nobody answers. An installer's gets no owner, since Argo CD would never delete it.
func (r *Registrar) adopt(ctx context.Context, configuration *installation.Configuration) error {
	isInstallers := configuration.Labels[installation.Label] == ""
	if isInstallers {
		configuration.OwnerReferences = slices.DeleteFunc(configuration.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "Namespace" && owner.Name == r.options.Namespace
		})
	}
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
	if !isInstallers {
		configuration.OwnerReferences = append(configuration.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID})
	}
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
