PREVIOUS_RELEASE := 820d8d1
NODE := dist/node
HOST = $(shell go env GOHOSTOS)_$(ARCHITECTURE)

.PHONY: test-node

# All is built beforehand, since the one-node cluster has no network.
test-node: dist/$(HOST)/gavel dist/linux_$(ARCHITECTURE)/gavel $(NODE)/$(PREVIOUS_RELEASE).tar $(TOOLS)/helm/bin/helm $(KUBEBUILDER_ASSETS)/kube-apiserver ## Install, change, break, upgrade and remove the chart under a kubelet
	cp dist/$(HOST)/gavel $(NODE)/gavel
	cp $(NODE)/$(PREVIOUS_RELEASE).tar $(NODE)/previous.tar
	$(RELEASE) image localhost/gavel:current dist/linux_$(ARCHITECTURE)/gavel > $(NODE)/current.tar
	go test -c -vet=off -tags node -o $(NODE)/node.test ./deploy/test/node
	deploy/test/node/run $(NODE) $(TESTFLAGS)

$(NODE)/$(PREVIOUS_RELEASE).tar:
	rm -rf $(NODE)/previous && mkdir -p $(NODE)/previous
	git archive $(PREVIOUS_RELEASE) | tar -x -C $(NODE)/previous
	cd $(NODE)/previous && export GOFLAGS=-buildvcs=false && $(MAKE) VERSION=$(PREVIOUS_RELEASE) $(sort dist/$(HOST)/gavel dist/linux_$(ARCHITECTURE)/gavel)
	cp $(NODE)/previous/dist/$(HOST)/gavel $(NODE)/previous/gavel
	$(RELEASE) image localhost/gavel:previous $(NODE)/previous/dist/linux_$(ARCHITECTURE)/gavel > $@
