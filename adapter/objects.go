package adapter

import (
	"errors"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/adapter/internal/policystatus"
	"github.com/gavel-policy/gavel/adapter/internal/policysync"
	"github.com/gavel-policy/gavel/adapter/internal/register"
	"github.com/gavel-policy/gavel/adapter/internal/webhook"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

// statusQPS lets thousands of objects that come at once have their status within a minute.
const statusQPS = 200

// PolicyObjects has the adapter hand the cluster's policy objects to a server beside it, and keep their status.
type PolicyObjects struct {
	// Dir is the folder that the server has as its SyncedPolicies.
	Dir string
	// Languages are synced besides Gavel's own kinds. Their objects are only ever read.
	Languages []SyncedLanguage
}

// SyncedLanguage has the Name of a language's module, its Resources as the module gives them, and a Mode: "shadow" or "enforce".
type SyncedLanguage = policyapi.Language

// syncServer is what a gavel.Conn has besides a Decider's methods.
type syncServer interface {
	policysync.Server
	webhook.ObjectChecker
}

// syncObjects is given the configuration and the clock for the installation's own objects.
func (a *Adapter) syncObjects(config *rest.Config, clock *kubeclient.Clock, endpoint *register.Endpoint) error {
	options := a.options
	if options.Objects == nil {
		return nil
	}
	server, syncs := options.Server.(syncServer)
	if !syncs {
		return errors.New("syncing policy objects needs a server from gavel.Dial")
	}
	watching := rest.CopyConfig(options.Cluster)
	watching.Timeout, watching.QPS, watching.Burst = 0, statusQPS, statusQPS
	client, clientErr := kubeclient.New(watching)
	typed, typedErr := kubernetes.NewForConfig(config)
	metadataClient, err := metadata.NewForConfig(config)
	if err = errors.Join(clientErr, typedErr, err); err != nil {
		return err
	}
	a.checker = server
	a.objects = policysync.NewObjectSyncer(policysync.ObjectOptions{
		Client: client, Folder: options.Objects.Dir, Languages: options.Objects.Languages,
		ConfigMaps: typed.CoreV1().ConfigMaps(options.Namespace), LastGood: policyapi.SavedName(options.Name),
		Server: server, Follow: a.revisions.Follow, Logger: options.Logger,
		Changed: func(objectsChanged bool) {
			if a.statuses.Changed(); objectsChanged {
				a.revisions.Changed()
			}
		},
	})
	statuses := policystatus.Options{
		Objects: a.objects, Client: client, Metadata: metadataClient, Reviews: typed.AuthorizationV1().SelfSubjectAccessReviews(), Mapper: a.caches.Informers().Mapper,
		Replicas:  installation.Replicas{Leases: typed.CoordinationV1().Leases(options.Namespace), Name: options.Name},
		Namespace: options.Namespace, Now: clock.Now, Metrics: options.Metrics,
	}
	if endpoint != nil {
		endpoint.ChecksPolicies, statuses.ExcludedNamespaces = true, endpoint.ExcludedNamespaces
	}
	a.statuses = policystatus.New(statuses)
	return nil
}
