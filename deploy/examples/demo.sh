#!/usr/bin/env bash
# Starts gavel dev on the examples, shows an allowed and a denied decision over gRPC, and keeps serving.
set -euo pipefail
gavel=$1
examples=$(dirname "$0")
address=${GAVEL_ADDRESS:-127.0.0.1:9090}

output=$(mktemp)
"$gavel" dev --policies "$examples/policies" --state "$examples/state" --log-level warn \
  --listen "$address" --webhook-listen "${GAVEL_WEBHOOK_ADDRESS:-127.0.0.1:8443}" >"$output" &
server=$!
trap 'kill "$server" 2>/dev/null; rm -f "$output"' EXIT

# The banner comes once this very process listens. Another one on the same port would not do.
until address=$(awk '$1 == "gRPC" { print $2 }' "$output") && [ -n "$address" ]; do
  kill -0 "$server" 2>/dev/null || exit 2
  sleep 0.1
done

for manifest in allowed denied; do
  command=(check --server "$address" --state "$examples/state" "$examples/manifests/$manifest.yaml")
  printf '\n$ gavel %s\n' "${command[*]}"
  "$gavel" "${command[@]}" || [ $? -eq 1 ]
done
echo
cat "$output"
echo "Edit $examples/policies and the server follows. Ctrl-C stops it."
wait "$server"
