package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/CycloneDX/cyclonedx-go"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saved(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// program builds one that does nothing. make test-node runs the real image.
func program(t *testing.T, system, architecture string) string {
	t.Helper()
	source := saved(t, "main.go", []byte("package main\n\nfunc main() {}\n"))
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", source+".out", source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return source + ".out"
}

func output(t *testing.T, args ...string) []byte {
	t.Helper()
	var out bytes.Buffer
	must(t, run(args, &out))
	return out.Bytes()
}

func TestTheImageRunsAsNonRootAndKnowsPublicCAs(t *testing.T) {
	tag, err := name.NewTag("example.com/gavel:v1")
	must(t, err)
	image, err := tarball.ImageFromPath(saved(t, "image.tar", output(t, "image", tag.String(), program(t, "linux", "arm64"))), &tag)
	must(t, err)
	must(t, validate.Image(image))
	config, err := image.ConfigFile()
	must(t, err)
	if config.Platform().String() != "linux/arm64" || config.Config.User != "65532:65532" || !slices.Equal(config.Config.Entrypoint, []string{"/gavel"}) {
		t.Errorf("the configuration is %+v", config)
	}

	var files []string
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		files = append(files, fmt.Sprint(header.FileInfo().Mode(), " ", header.Name))
		content, err := io.ReadAll(archive)
		must(t, err)
		if header.Name == caFile && (!x509.NewCertPool().AppendCertsFromPEM(content) || bytes.Count(content, []byte("BEGIN")) < 100) {
			t.Errorf("the CAs are %.100q", content)
		}
	}
	want := []string{"-rwxr-xr-x gavel", "drwxr-xr-x etc", "drwxr-xr-x etc/ssl", "drwxr-xr-x etc/ssl/certs", "-rw-r--r-- " + caFile}
	if !slices.Equal(files, want) {
		t.Errorf("the files are %q, want %q", files, want)
	}
}

func TestTheImageDependsOnlyOnTheProgramsBytes(t *testing.T) {
	first, second := program(t, "linux", "amd64"), program(t, "linux", "amd64")
	must(t, errors.Join(os.Chtimes(second, time.Time{}, time.Unix(1e9, 0)), os.Chmod(second, 0o700)))
	if !bytes.Equal(output(t, "image", "gavel:v1", first), output(t, "image", "gavel:v1", second)) {
		t.Error("the archives differ")
	}
}

func TestWhatCouldNotWorkIsRefused(t *testing.T) {
	for want, args := range map[string][]string{
		"GOOS=linux":        {"image", "gavel:v1", program(t, "darwin", "arm64")},
		"REGISTRY/NAME:TAG": {"push", "gavel:v1", "image.tar"},
		"usage":             {"image"},
	} {
		if err := run(args, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", args, err, want)
		}
	}
}

func TestPushGivesEveryArchitectureOneTag(t *testing.T) {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ci" || password != "secret" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, architectures := server.Listener.Addr().String(), []string{"amd64", "arm64"}
	args := []string{"push", host + "/team/gavel:v1"}
	for _, architecture := range architectures {
		args = append(args, saved(t, "image.tar", output(t, "image", "gavel:dev", program(t, "linux", architecture))))
	}
	logIn := func(password string) {
		config := fmt.Appendf(nil, `{"auths": {%q: {"username": "ci", "password": %q}}}`, host, password)
		t.Setenv("DOCKER_CONFIG", filepath.Dir(saved(t, "config.json", config)))
	}

	logIn("wrong")
	if err := run(args, io.Discard); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with a wrong password: %v", err)
	}
	logIn("secret")
	for _, text := range []string{strings.TrimSpace(string(output(t, args...))), args[1]} {
		reference, err := name.ParseReference(text)
		must(t, err)
		for _, architecture := range architectures {
			image, err := remote.Image(reference, remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
			must(t, err)
			must(t, validate.Image(image))
			if config, err := image.ConfigFile(); err != nil || config.Architecture != architecture {
				t.Errorf("%s for %s: %+v, %v", text, architecture, config, err)
			}
		}
	}
}

func TestTheSBOMListsEachModuleOnce(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	var bom cyclonedx.BOM
	must(t, json.Unmarshal(output(t, "sbom", "v1.2.3+4", self, self), &bom))
	if got := bom.Metadata.Component.PackageURL; got != "pkg:golang/github.com/gavel-policy/gavel@v1.2.3%2B4" {
		t.Errorf("it describes %s", got)
	}
	listed := map[string]int{}
	for _, component := range *bom.Components {
		listed[component.Name]++
	}
	if listed["stdlib"] != 1 || listed["github.com/google/go-containerregistry"] != 1 {
		t.Errorf("it lists %v", listed)
	}
}
