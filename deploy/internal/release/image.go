package main

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	entrypoint = "/gavel"
	caFile     = "etc/ssl/certs/ca-certificates.crt"
	// user is numeric, so that runAsNonRoot can check it.
	user = "65532:65532"
)

// writeImage writes an archive as docker save does. Nothing in it has a time, so equal programs give equal bytes.
func writeImage(out io.Writer, reference, program string) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return err
	}
	architecture, err := architectureOf(program)
	if err != nil {
		return err
	}
	code, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{entrypoint}, User: user},
	})
	if err != nil {
		return err
	}
	// The CAs have a layer of their own, which most releases share.
	for _, file := range []layerFile{{caFile, 0o644, publicCAs()}, {entrypoint[1:], 0o755, code}} {
		layer, err := tarball.LayerFromOpener(file.open, tarball.WithCompressedCaching)
		if err != nil {
			return err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return err
		}
	}
	return tarball.Write(tag, image, out)
}

// architectureOf refuses a program that could not run in an image with no libraries.
func architectureOf(program string) (string, error) {
	build, err := buildinfo.ReadFile(program)
	if err != nil {
		return "", err
	}
	settings := map[string]string{}
	for _, setting := range build.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" || settings["CGO_ENABLED"] != "0" {
		return "", fmt.Errorf("%s must be built with GOOS=linux and CGO_ENABLED=0", program)
	}
	return settings["GOARCH"], nil
}

// publicCAs are Mozilla's. One that is trusted only in part is left out, since PEM cannot say so.
func publicCAs() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

type layerFile struct {
	name    string
	mode    int64
	content []byte
}

// open returns a layer with the file, and with its folders, whose modes a runtime would otherwise choose.
func (f layerFile) open() (io.ReadCloser, error) {
	headers := []*tar.Header{{Name: f.name, Mode: f.mode, Size: int64(len(f.content))}}
	for folder := path.Dir(f.name); folder != "."; folder = path.Dir(folder) {
		headers = append([]*tar.Header{{Name: folder + "/", Mode: 0o755, Typeflag: tar.TypeDir}}, headers...)
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, header := range headers {
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	if _, err := archive.Write(f.content); err != nil {
		return nil, err
	}
	return io.NopCloser(&layer), archive.Close()
}
