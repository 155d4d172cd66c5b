package policysync

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gavel-policy/gavel/internal/stored/policyapi"
)

// savedVersions keeps the last good versions of other languages' objects in a ConfigMap, as their status is not Gavel's to write.
type savedVersions struct {
	configMaps coreclient.ConfigMapInterface
	name       string
	// versions is nil until the ConfigMap has been read.
	versions map[types.UID]*policyapi.Object
	// texts are what this replica saved at savedAt.
	texts   map[types.UID]string
	savedAt time.Time
}

// read does so once. Without it, an object that is broken now would lose its last good version.
func (s *savedVersions) read(ctx context.Context) (err error) {
	if s.versions == nil {
		_, s.versions, err = s.get(ctx)
	}
	return err
}

func (s *savedVersions) get(ctx context.Context) (*corev1.ConfigMap, map[types.UID]*policyapi.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	configMap, err := s.configMaps.Get(ctx, s.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		configMap, err = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the last good objects: %w", err)
	}
	return configMap, policyapi.ReadSaved(configMap), nil
}

func (s *savedVersions) save(ctx context.Context, items map[types.UID]*Item) error {
	if s.versions == nil {
		return nil
	}
	texts := map[types.UID]string{}
	for uid, item := range items {
		if !item.IsOwn() && item.Good != nil {
			texts[uid] = item.goodText
		}
	}
	if maps.Equal(texts, s.texts) && time.Since(s.savedAt) < resaveInterval {
		return nil
	}
	configMap, stored, err := s.get(ctx)
	if err != nil {
		return err
	}
	versions := map[types.UID]*policyapi.Object{}
	for uid := range texts {
		// A replica whose watch lags must not put an older version back.
		if versions[uid] = items[uid].Good; stored[uid] != nil && stored[uid].Generation > versions[uid].Generation {
			versions[uid] = stored[uid]
		}
	}
	policyapi.FitSaved(versions)
	if !maps.EqualFunc(versions, stored, func(a, b *policyapi.Object) bool { return a.Text() == b.Text() }) {
		policyapi.WriteSaved(configMap, versions)
		if err = s.put(ctx, configMap); apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("saving the last good objects: %w", err)
		}
	}
	s.texts, s.savedAt = texts, time.Now()
	return nil
}

func (s *savedVersions) put(ctx context.Context, configMap *corev1.ConfigMap) (err error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if configMap.ResourceVersion == "" {
		_, err = s.configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	} else {
		_, err = s.configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	return err
}
