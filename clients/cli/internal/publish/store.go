package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/gavel-policy/gavel/clients/cli/internal/policyreport"
	"github.com/gavel-policy/gavel/internal/kube/kinds"
	"github.com/gavel-policy/gavel/internal/kube/kubeclient"
	"github.com/gavel-policy/gavel/internal/stored/installation"
)

const (
	// reportsPerPage is low because a report may have 200 KiB.
	reportsPerPage = 50
	writeTimeout   = time.Minute
)

// store reads and writes one installation's reports.
type store struct {
	client       *kubeclient.Client
	api          policyreport.API
	installation string
	*writes
}

// writes counts reports.
type writes struct{ written, deleted, unchanged atomic.Int64 }

// stored has reports by namespace. They stay JSON, which is smaller, until their namespace's turn.
type stored map[string][][]byte

// partOf gives -1 for a name that is none of the installation's.
func (s *store) partOf(name string) int {
	for part := range policyreport.MaxParts {
		if name == policyreport.PartName(installation.AuditName(s.installation), part) {
			return part
		}
	}
	return -1
}

// list adds the reports of one kind. An empty namespace stands for all.
func (s *store) list(ctx context.Context, into stored, resource kinds.Resource, namespace string) error {
	options := kubeclient.ListOptions{Namespace: namespace, LabelSelector: installation.AuditLabel + "=" + s.installation, PageSize: reportsPerPage}
	keep := func(text []byte) (none struct{}, _ error) {
		var object metav1.PartialObjectMetadata
		err := json.Unmarshal(text, &object)
		if s.partOf(object.Name) >= 0 {
			into[object.Namespace] = append(into[object.Namespace], slices.Clone(text))
		}
		return none, err
	}
	for _, err := range kubeclient.List(ctx, s.client, resource, options, keep) {
		if err != nil {
			return fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
	}
	return nil
}

func decode(texts [][]byte) ([]policyreport.Report, error) {
	reports := make([]policyreport.Report, len(texts))
	for i, text := range texts {
		err := json.Unmarshal(text, &reports[i])
		if _, isMistyped := errors.AsType[*json.UnmarshalTypeError](err); isMistyped {
			// Someone has edited it. The rest has been read, and with no summary it is written again.
			reports[i].Summary = nil
		} else if err != nil {
			return nil, err
		}
	}
	return reports, nil
}

// replace makes a namespace's reports the wanted ones. Each write holds only if the report is still as it was read.
// Deletions come last, so that a run which is killed has not lost what it meant to move.
func (s *store) replace(ctx context.Context, namespace string, earlier, wanted []policyreport.Report) error {
	left := map[string]*policyreport.Report{}
	for i := range earlier {
		left[earlier[i].Metadata.Name] = &earlier[i]
	}
	for _, report := range wanted {
		name := report.Metadata.Name
		if err := s.write(ctx, namespace, left[name], report); err != nil {
			return fmt.Errorf("writing %s: %w", s.title(namespace, name), err)
		}
		delete(left, name)
	}
	for name, report := range left {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &report.Metadata.UID, ResourceVersion: &report.Metadata.ResourceVersion}}
		if err := send(ctx, s.request(http.MethodDelete, namespace).Name(name), options); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting %s: %w", s.title(namespace, name), err)
		}
		s.deleted.Add(1)
	}
	return nil
}

func (s *store) write(ctx context.Context, namespace string, old *policyreport.Report, report policyreport.Report) error {
	request, own := s.request(http.MethodPost, namespace), report.Metadata
	own.Labels[installation.AuditLabel] = s.installation
	if old != nil {
		omitted := own.Annotations[policyreport.OmittedAnnotation]
		if omitted == old.Metadata.Annotations[policyreport.OmittedAnnotation] && maps.Equal(old.Summary, report.Summary) && reflect.DeepEqual(old.Results, report.Results) {
			s.unchanged.Add(1)
			return nil
		}
		// Others' labels and annotations stay.
		request, report.Metadata = s.request(http.MethodPut, namespace).Name(own.Name), *old.Metadata.DeepCopy()
		if delete(report.Metadata.Annotations, policyreport.OmittedAnnotation); omitted != "" {
			metav1.SetMetaDataAnnotation(&report.Metadata, policyreport.OmittedAnnotation, omitted)
		}
	}
	err := send(ctx, request, report)
	if err == nil {
		s.written.Add(1)
	} else if isNamespaceGone(err) {
		return nil
	}
	return err
}

func (s *store) request(verb, namespace string) *rest.Request {
	return s.client.Request(verb, s.api.In(namespace), namespace)
}

func (s *store) title(namespace, name string) string {
	if namespace != "" {
		name = namespace + "/" + name
	}
	return s.api.In(namespace).Kind + " " + name
}

func send[T policyreport.Report | metav1.DeleteOptions](ctx context.Context, request *rest.Request, body T) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err = kubeclient.Do(ctx, request.SetHeader("Content-Type", "application/json").Body(text))
	return err
}

func isNamespaceGone(err error) bool {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		isStatus && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// isRace reports whether a write may have failed only because another run wrote first.
func isRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}
