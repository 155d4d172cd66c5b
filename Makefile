TOOLS ?= $(CURDIR)/.tools
KUBERNETES_VERSION := 1.34.3
BUF_VERSION := 1.66.0
GOLANGCI_LINT_VERSION := 2.12.2
HELM_VERSION := 4.2.0
ACTIONLINT_VERSION := 1.7.12
PROMETHEUS_VERSION := 2.42.0
GRPCURL_VERSION := 1.9.3
GRPCIO_VERSION := 1.78.1
KYVERNO_VERSION := 1.17.1
SETUP_ENVTEST_VERSION := 0.25.3

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
# Read once, or an edit during a long build would give one release's files two versions.
VERSION := $(VERSION)
STAMP := -X github.com/gavel-policy/gavel/deploy/command.version=$(VERSION)
MICROMAMBA := $(shell command -v micromamba)

KUBEBUILDER_ASSETS ?= $(TOOLS)/cluster/bin
export KUBEBUILDER_ASSETS
export PATH := $(PATH):$(KUBEBUILDER_ASSETS):$(TOOLS)/helm/bin:$(TOOLS)/prometheus/bin:$(TOOLS)/clients/bin:$(TOOLS)/kyverno/bin
BUF := $(TOOLS)/lint/bin/buf
GOLANGCI_LINT := $(TOOLS)/lint/bin/golangci-lint
ACTIONLINT := $(TOOLS)/actionlint/bin/actionlint
KYVERNO := $(TOOLS)/kyverno/bin/kyverno
PROMTOOL := $(TOOLS)/prometheus/bin/promtool

.PHONY: help build run test test-all lint generate check-generated

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

build: ## Write bin/gavel
	go build -ldflags '$(STAMP)' -o bin/gavel ./deploy/cmd/gavel

run: build ## Show two decisions on the example policies, and keep serving them
	@deploy/examples/demo.sh bin/gavel

test: ## Run the tests that need only Go
	go test -short -vet=off ./...

# Cluster tests mostly wait, so more packages run at once than a small machine has cores.
# Without GORACE, each of the hundreds of gavel processes would sleep for a second as it exits.
test-all: $(KUBEBUILDER_ASSETS)/kube-apiserver $(TOOLS)/helm/bin/helm $(PROMTOOL) $(TOOLS)/clients/bin/grpcurl $(KYVERNO) ## Run every test, with the race detector, a real API server and a browser
	GORACE=atexit_sleep_ms=0 go test -race -vet=off -p 4 -timeout 30m ./...

lint: $(BUF) $(ACTIONLINT) check-promised ## Run go vet, golangci-lint, buf lint, actionlint and the compatibility guards
	go vet -tags node ./...
	$(GOLANGCI_LINT) run
	$(ACTIONLINT)
	$(BUF) lint
	$(BUF) format --diff --exit-code
	$(BUF) breaking --against proto/promised.binpb

# promised.binpb is the contract so far. It takes in additions only, since a break stops this target first.
generate: $(BUF) ## Regenerate the protobuf code and the CRDs, extend the compatibility records, and tidy go.mod
	$(BUF) breaking --against proto/promised.binpb
	$(BUF) build --exclude-source-info -o proto/promised.binpb
	$(BUF) generate --template proto/buf.gen.yaml
	go run ./deploy/internal/crdgen deploy/chart/crds
	go mod tidy
	$(MAKE) update-promised

check-generated: generate manifest ## Fail if generated code, a record, the manifest or go.mod is out of date
	git diff --exit-code -- proto deploy/promised deploy/chart/crds deploy/install.yaml go.mod go.sum
	test -z "$$(git ls-files --others --exclude-standard proto deploy/promised)"

ifneq ($(MICROMAMBA),)
CONDA_CREATE := $(MICROMAMBA) create --quiet --yes --override-channels --channel conda-forge --prefix

$(TOOLS)/cluster/bin/kube-apiserver:
	$(CONDA_CREATE) $(TOOLS)/cluster kubernetes-server=$(KUBERNETES_VERSION) kubernetes-client=$(KUBERNETES_VERSION) etcd

$(TOOLS)/helm/bin/helm:
	$(CONDA_CREATE) $(TOOLS)/helm kubernetes-helm=$(HELM_VERSION)

$(BUF):
	$(CONDA_CREATE) $(TOOLS)/lint buf=$(BUF_VERSION) golangci-lint=$(GOLANGCI_LINT_VERSION)

$(ACTIONLINT):
	$(CONDA_CREATE) $(TOOLS)/actionlint actionlint=$(ACTIONLINT_VERSION)

$(TOOLS)/clients/bin/grpcurl:
	$(CONDA_CREATE) $(TOOLS)/clients grpcurl=$(GRPCURL_VERSION) grpcio-tools=$(GRPCIO_VERSION)

$(KYVERNO):
	$(CONDA_CREATE) $(TOOLS)/kyverno kyverno-cli=$(KYVERNO_VERSION)
else
# The envtest bundle has no controller manager, which Kubernetes releases for Linux only.
$(TOOLS)/cluster/bin/kube-apiserver:
	mkdir -p $(@D)
	curl -fsSL -o $(@D)/kube-controller-manager \
		https://dl.k8s.io/release/v$(KUBERNETES_VERSION)/bin/linux/$$(go env GOARCH)/kube-controller-manager
	chmod +x $(@D)/kube-controller-manager
	assets=$$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v$(SETUP_ENVTEST_VERSION) \
		use $(basename $(KUBERNETES_VERSION)).x --bin-dir $(TOOLS)/envtest -p path) && cp "$$assets"/* $(@D)

$(TOOLS)/helm/bin/helm:
	GOBIN=$(@D) go install helm.sh/helm/v4/cmd/helm@v$(HELM_VERSION)

$(BUF):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
	GOBIN=$(@D) go install github.com/bufbuild/buf/cmd/buf@v$(BUF_VERSION)

$(ACTIONLINT):
	GOBIN=$(@D) go install github.com/rhysd/actionlint/cmd/actionlint@v$(ACTIONLINT_VERSION)

$(TOOLS)/clients/bin/grpcurl:
	python3 -m venv $(TOOLS)/clients && $(@D)/pip install --quiet grpcio-tools==$(GRPCIO_VERSION)
	GOBIN=$(@D) go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v$(GRPCURL_VERSION)

$(KYVERNO):
	mkdir -p $(@D)
	curl -fsSL https://github.com/kyverno/kyverno/releases/download/v$(KYVERNO_VERSION)/kyverno-cli_v$(KYVERNO_VERSION)_$$(go env GOOS)_$$(go env GOARCH | sed s/amd64/x86_64/).tar.gz \
		| tar -xz -C $(@D) kyverno
endif

# conda-forge's Prometheus has no promtool. Debian's is unpacked, and not installed, so that no service starts.
ifneq ($(shell command -v apt-get),)
$(PROMTOOL):
	rm -rf $(TOOLS)/prometheus && mkdir -p $(TOOLS)/prometheus
	cd $(TOOLS)/prometheus && apt-get download -qq prometheus $$(apt-cache pkgnames promtool) && \
		for package in *.deb; do dpkg-deb --extract $$package . || exit; done && ln -s usr/bin bin
else
$(PROMTOOL):
	mkdir -p $(@D)
	curl -fsSL https://github.com/prometheus/prometheus/releases/download/v$(PROMETHEUS_VERSION)/prometheus-$(PROMETHEUS_VERSION).$$(go env GOOS)-$$(go env GOARCH).tar.gz \
		| tar -xz --strip-components 1 -C $(@D)
endif

-include deploy/*.mk
