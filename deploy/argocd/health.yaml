# Teaches Argo CD the health of Gavel's policy objects:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd/health.yaml
data:
  resource.customizations.health.gavel.dev_Rule: &check |
    local status = obj.status or {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        if condition.status == "True" then
          return {status = "Healthy", message = condition.message}
        elseif condition.reason == "Pending" then
          return {status = "Progressing", message = condition.message}
        elseif condition.reason == "Suspended" then
          return {status = "Suspended", message = condition.message}
        end
        return {status = "Degraded", message = condition.message}
      end
    end
    return {status = "Progressing", message = "Gavel has not reported on this generation yet"}
  resource.customizations.health.gavel.dev_Exception: *check
  resource.customizations.health.gavel.dev_NamespacedRule: *check
  resource.customizations.health.gavel.dev_NamespacedException: *check
