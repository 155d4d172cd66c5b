apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: unclaimed
spec:
  crd:
    spec:
      names:
        kind: Unclaimed
      validation:
        openAPIV3Schema:
          type: object
          properties:
            configMap: {type: string, default: owners}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package unclaimed

      violation[{"msg": msg}] {
        metadata := input.review.object.metadata
        metadata.labels[key]
        data.inventory.namespace[metadata.namespace].v1.ConfigMap[input.parameters.configMap].data[key]
        msg := sprintf("%v is claimed by ConfigMap %v/%v", [key, metadata.namespace, input.parameters.configMap])
      }

      violation[{"msg": msg}] {
        input.review.operation == "DELETE"
        msg := sprintf("%v may not delete %v", [input.review.userInfo.username, input.review.object.metadata.name])
      }
