# deploy/promised records the Go API, the commands and the chart's values so far.
# The records take in additions only, since a break stops the update too.
GUARD := go run ./deploy/internal/compat/guard
GUARD_COMMANDS := go test -vet=off ./deploy/command

.PHONY: check-promised update-promised

check-promised: ## Fail on an incompatible change to exported Go, commands, flags or chart values
	$(GUARD)
	$(GUARD_COMMANDS)

update-promised:
	$(GUARD) -update
	$(GUARD_COMMANDS) -update-promised
