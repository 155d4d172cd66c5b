OPA_VERSION := 1.22.4
OPA := $(TOOLS)/opa/bin/opa
GAVEL_EXTERNAL_DATA ?= $(abspath $(dir $(wildcard ../shared/bench)))
BENCH := GAVEL_EXTERNAL_DATA=$(GAVEL_EXTERNAL_DATA) GAVEL_BINARY=$(CURDIR)/bin/gavel go test -p 1 -run '^$$' -timeout 60m

.PHONY: bench bench-all

bench: build $(OPA) $(KUBEBUILDER_ASSETS)/kube-apiserver ## Measure speed and memory against peers and targets
	cd deploy/test/bench && GAVEL_BENCH_OPA=$(OPA) $(BENCH) -bench Targets -benchtime 1x $(BENCHFLAGS)

bench-all: bench ## Run make bench, then every other benchmark in docs/performance.md
	$(BENCH) -bench Fifty -benchtime 1x ./deploy/test/bench
	$(BENCH) -bench Page -benchtime 15x ./clients/cli/internal/report
	$(BENCH) -bench . -benchtime 1x ./deploy/test/bench/cli ./deploy/test/e2e/memory ./deploy/test/e2e/objects ./deploy/test/e2e/operations ./deploy/test/e2e/quota ./deploy/test/e2e/replay ./internal/kube/manifest
	$(BENCH) -bench InventoryScans -benchtime 20x ./deploy/test/e2e/admission
	$(BENCH) -bench . ./adapter/internal/register ./internal/kube/factquery ./rules/admissionpolicy

$(OPA):
	GOBIN=$(@D) go install github.com/open-policy-agent/opa@v$(OPA_VERSION)
