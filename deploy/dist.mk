PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
IMAGE_ARCHITECTURES ?= amd64 arm64
IMAGE ?= ghcr.io/gavel-policy/gavel:$(VERSION)
RELEASE := go run ./deploy/internal/release
BUILD_STATIC := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w $(STAMP)'
ARCHITECTURE = $(shell go env GOHOSTARCH)
IMAGES := $(IMAGE_ARCHITECTURES:%=dist/gavel_$(VERSION)_image_%.tar)
# Helm takes only a semantic version. Without one, the chart keeps its own.
CHART_VERSION = $(shell echo '$(VERSION)' | sed -nE 's/^v?([0-9]+\.[0-9]+\.[0-9]+.*)/--version \1/p')

.PHONY: image push dist manifest always
.DELETE_ON_ERROR:
.PRECIOUS: dist/%/gavel

image: dist/linux_$(ARCHITECTURE)/gavel ## Write dist/gavel-image.tar for this machine's architecture, tagged IMAGE=NAME:TAG
	$(RELEASE) image $(IMAGE) $< > dist/gavel-image.tar

push: $(IMAGES) ## Build the image for amd64 and arm64, and push it as IMAGE=REGISTRY/NAME:TAG
	$(RELEASE) push $(IMAGE) $^

dist: $(PLATFORMS:%=dist/gavel_$(VERSION)_%.tar.gz) $(IMAGES) $(TOOLS)/helm/bin/helm ## Build a release's archives, images, chart, SBOM and checksums into dist/
	$(RELEASE) sbom $(VERSION) $(PLATFORMS:%=dist/%/gavel) > dist/gavel_$(VERSION)_sbom.cdx.json
	rm -f dist/gavel-*.tgz
	$(TOOLS)/helm/bin/helm package deploy/chart --destination dist --app-version $(VERSION) $(CHART_VERSION)
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) gavel_$(VERSION)_* gavel-*.tgz > SHA256SUMS

dist/%/gavel: always
	rm -rf $(@D)
	GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) $(BUILD_STATIC) -o $@ ./deploy/cmd/gavel

dist/gavel_$(VERSION)_%.tar.gz: dist/%/gavel
	cp -R README.md docs deploy/examples $(<D)
	tar -czf $@ -C $(<D) gavel README.md docs examples

dist/gavel_$(VERSION)_image_%.tar: dist/linux_%/gavel
	$(RELEASE) image $(IMAGE) $< > $@

manifest: $(TOOLS)/helm/bin/helm ## Render deploy/install.yaml from the chart
	{ echo '# Rendered from deploy/chart by make manifest.'; \
	  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: gavel-system\n  labels: {pod-security.kubernetes.io/enforce: restricted}\n'; \
	  $< template gavel deploy/chart --namespace gavel-system --include-crds --kube-version $(KUBERNETES_VERSION); \
	} | grep -v '^$$' > deploy/install.yaml
