apiVersion: v2
name: gavel
description: Policy decisions for Kubernetes admission
type: application
version: 0.1.0
appVersion: v0.1.0
# The webhooks use match conditions.
kubeVersion: ">=1.28.0-0"
