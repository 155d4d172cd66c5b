package certs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

// A Source is where certificates come from.
type Source struct {
	// newest is called from one goroutine at a time.
	newest   func(context.Context) (files, error)
	interval time.Duration
}

// Folder reads tls.crt, tls.key and, if it is there, ca.crt.
func Folder(path string) Source {
	return Source{interval: time.Second, newest: func(context.Context) (files, error) {
		read := files{}
		for _, name := range []string{certificateFile, keyFile, rootsFile} {
			text, err := os.ReadFile(filepath.Join(path, name))
			if err != nil && (name != rootsFile || !errors.Is(err, fs.ErrNotExist)) {
				return nil, err
			}
			read[name] = text
		}
		return read, nil
	}}
}

// SelfMade issues certificates that only this process knows.
func SelfMade(issuer Issuer) Source {
	var made files
	return Source{interval: issuer.checkInterval(), newest: func(context.Context) (_ files, err error) {
		made, _, err = issuer.renew(made, time.Now())
		return made, err
	}}
}

// Shared keeps the certificates in a Secret. Any replica renews them, and the first write wins.
func Shared(secrets coreclient.SecretInterface, identity metav1.ObjectMeta, issuer Issuer) Source {
	return Source{interval: issuer.checkInterval(), newest: func(ctx context.Context) (newest files, err error) {
		lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
		err = retry.OnError(retry.DefaultRetry, lostRace, func() error {
			newest, err = renewSecret(ctx, secrets, identity, issuer)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("keeping Secret %s: %w", identity.Name, err)
		}
		return newest, nil
	}}
}

func renewSecret(ctx context.Context, secrets coreclient.SecretInterface, identity metav1.ObjectMeta, issuer Issuer) (files, error) {
	secret, err := secrets.Get(ctx, identity.Name, metav1.GetOptions{})
	isNew := apierrors.IsNotFound(err)
	if isNew {
		secret = &corev1.Secret{ObjectMeta: identity, Type: corev1.SecretTypeTLS}
	} else if err != nil {
		return nil, err
	}
	renewed, changed, err := issuer.renew(secret.Data, time.Now())
	if err != nil || !changed {
		return renewed, err
	}
	secret.Data = renewed
	if isNew {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return renewed, err
}

func (i Issuer) checkInterval() time.Duration {
	return min(5*time.Second, i.Lifetime/30, i.CALifetime/30)
}
