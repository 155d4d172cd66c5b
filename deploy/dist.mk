PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

.PHONY: dist manifest always

dist: $(PLATFORMS:%=dist/%/gavel) ## Build release archives for Linux and macOS into dist/
	rm -f dist/*.tar.gz
	for platform in $(PLATFORMS); do \
		cp -R README.md docs deploy/examples dist/$$platform && \
		tar -czf dist/gavel_$(VERSION)_$$platform.tar.gz -C dist/$$platform gavel README.md docs examples || exit; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

dist/%/gavel: always
	rm -rf $(@D)
	CGO_ENABLED=0 GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) \
		go build -trimpath -ldflags '-s -w $(STAMP)' -o $@ ./deploy/cmd/gavel

manifest: $(TOOLS)/helm/bin/helm ## Render deploy/install.yaml from the chart
	{ echo '# Rendered from deploy/chart by make manifest.'; \
	  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: gavel-system\n  labels: {pod-security.kubernetes.io/enforce: restricted}\n'; \
	  $< template gavel deploy/chart --namespace gavel-system --include-crds --kube-version $(KUBERNETES_VERSION); \
	} | grep -v '^$$' > deploy/install.yaml
