# A patch for Argo CD's own ConfigMap. Applying it as a whole would drop the other settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.qdp-encode.dev_QdpEncodeJob: &health |
    local status = obj.status or {}
    -- Just after spec.suspend changes, the status still describes the spec before it. A final one never changes.
    local final = status.phase == "Succeeded" or status.phase == "Failed"
    if not final and status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local health = {Succeeded = "Healthy", Failed = "Degraded", Suspended = "Suspended"}
    return {
      status = health[status.phase] or "Progressing",
      message = (status.reason or "") .. ": " .. (status.message or ""),
    }
  resource.customizations.health.qdp-encode.dev_QdpKernelJob: *health
