// Package clusterpolicies copies the policies that a cluster enforces into a folder: the installation's
// policy files, and the policy objects as an adapter would sync them.
package clusterpolicies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/clients/cli/internal/health"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

// Options say where to look.
type Options struct {
	Config *rest.Config
	// Installation is its name.
	Installation string
	// Namespace is the one whose own policies are taken, by a user who may not list every namespace's.
	Namespace string
	// Folder is empty, and the caller's to remove.
	Folder string
}

// Policies are what was found.
type Policies struct {
	// Files is a folder of policy files, or empty. The Options' Folder holds the synced objects.
	Files string
	// Replica says how the installation loads them. It is zero if none could be read.
	Replica installation.Replica
	// Objects are the synced objects, as JSON.
	Objects [][]byte
	// Warnings say how they may differ from what is enforced. Missing repeats those by which some may be left out.
	Warnings, Missing []string
}

type fetcher struct {
	Options
	Policies
	typed *kubernetes.Clientset
	api   *kubeclient.Client
}

// Fetch fails if the cluster has no policy at all.
func Fetch(ctx context.Context, options Options) (*Policies, error) {
	f := &fetcher{Options: options}
	var typedErr, apiErr error
	f.typed, typedErr = kubernetes.NewForConfig(options.Config)
	f.api, apiErr = kubeclient.New(options.Config)
	if err := cmp.Or(typedErr, apiErr); err != nil {
		return nil, err
	}
	if err := f.findFiles(ctx); apierrors.IsForbidden(err) {
		f.miss("the installation's policy files and limits may be left out: %v", err)
	} else if err != nil {
		return nil, err
	}
	snapshot, err := f.listObjects(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(snapshot.Objects) == 0 && f.Files == "":
		return nil, errors.New("no policies in the cluster: it has no policy object, and no policy files of an installation that can be read")
	case len(snapshot.Objects) > 0 && f.Replica.Revision != "" && f.Replica.Synced == nil:
		f.warn("the installation does not sync policy objects, so it does not enforce those that are taken here")
	}
	return &f.Policies, snapshot.Write(f.Folder)
}

func (f *fetcher) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

func (f *fetcher) miss(format string, args ...any) {
	f.warn(format, args...)
	f.Missing = append(f.Missing, fmt.Sprintf(format, args...))
}

func (f *fetcher) findFiles(ctx context.Context) error {
	untyped, err := dynamic.NewForConfig(f.Config)
	if err != nil {
		return err
	}
	status, err := health.Read(ctx, f.typed.CoordinationV1(), installation.Configurations{Client: untyped, Name: f.Installation}, "")
	if err != nil {
		return err
	}
	loaded := slices.DeleteFunc(status.Replicas, func(replica installation.Replica) bool { return replica.Revision == "" })
	if len(loaded) == 0 {
		if len(status.Configurations) > 0 {
			f.miss("no replica of %q is running, so its policy files and limits are left out", f.Installation)
		}
		return nil
	}
	f.Replica = slices.MaxFunc(loaded, func(a, b installation.Replica) int { return a.Reported.Compare(b.Reported) })
	if f.Replica.PoliciesConfigMap == "" {
		if f.Replica.HasPolicyFiles {
			f.miss("the installation's policy files are in no ConfigMap that its adapter follows: give them with -p")
		}
		return nil
	}
	configMap, err := f.configMap(ctx, f.Replica.PoliciesConfigMap)
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for name, text := range configMap.Data {
		files[name] = []byte(text)
	}
	f.Files = filepath.Join(f.Folder, configMap.Name)
	errs := []error{os.Mkdir(f.Files, 0o700)}
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(f.Files, filepath.Base(name)), content, 0o600))
	}
	return errors.Join(errs...)
}

func (f *fetcher) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	return f.typed.CoreV1().ConfigMaps(f.Replica.Namespace).Get(ctx, name, metav1.GetOptions{})
}

func (f *fetcher) listObjects(ctx context.Context) (snapshot policyapi.Snapshot, _ error) {
	resources, saved := policyapi.Resources, map[types.UID]*policyapi.Object{}
	if synced := f.Replica.Synced; synced != nil && len(synced.Languages) > 0 {
		foreign, err := f.resourcesOf(ctx, synced.Languages)
		if err != nil {
			return snapshot, err
		}
		snapshot.Languages, resources = policyapi.Modes(synced.Languages), slices.Concat(resources, foreign)
		if configMap, err := f.configMap(ctx, policyapi.SavedName(f.Installation)); err == nil {
			saved = policyapi.ReadSaved(configMap)
		} else if !apierrors.IsNotFound(err) {
			f.miss("the last good versions of other languages' objects were not read: %v", err)
		}
	}
	for _, resource := range resources {
		objects, err := f.list(ctx, resource, "")
		if apierrors.IsForbidden(err) && resource.Namespaced {
			f.miss("only the %ss of namespace %s are taken, as listing all is forbidden", resource.Kind, f.Namespace)
			objects, err = f.list(ctx, resource, f.Namespace)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return snapshot, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		for _, object := range objects {
			versions := policyapi.Versions{Current: object.Text()}
			if good := cmp.Or(object.LastGoodVersion(), saved[object.UID]); good != nil {
				versions.LastGood = good.Text()
			}
			snapshot.Objects, f.Objects = append(snapshot.Objects, versions), append(f.Objects, []byte(versions.Current))
		}
	}
	return snapshot, nil
}

// resourcesOf gives each in its preferred version, as an adapter takes it.
func (f *fetcher) resourcesOf(ctx context.Context, languages []policyapi.Language) (found []kinds.Resource, _ error) {
	served, failures, err := f.api.Resources(ctx, "list")
	for version, failure := range failures {
		inGroup := func(resource string) bool { return schema.ParseGroupResource(resource).Group == version.Group }
		if slices.ContainsFunc(languages, func(language policyapi.Language) bool { return slices.ContainsFunc(language.Resources, inGroup) }) {
			f.miss("the policies of %s are left out: %v", version, failure)
		}
	}
	seen := map[schema.GroupResource]bool{}
	for _, resource := range served {
		if name := resource.GroupResource(); !seen[name] && slices.ContainsFunc(languages, func(language policyapi.Language) bool { return language.Has(name) }) {
			seen[name], found = true, append(found, resource)
		}
	}
	return found, err
}

func (f *fetcher) list(ctx context.Context, resource kinds.Resource, namespace string) (objects []*policyapi.Object, _ error) {
	parse := func(text []byte) (*policyapi.Object, error) { return policyapi.ParseObject(resource.WithType(text)) }
	for page, err := range kubeclient.List(ctx, f.api, resource, kubeclient.ListOptions{Namespace: namespace}, parse) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, page.Items...)
	}
	return objects, nil
}
