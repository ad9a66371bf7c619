# A patch for Argo CD's own ConfigMap. Applying it as a whole would drop the other settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.qdp-encode.dev_QdpEncodeJob: &health |
    local status = obj.status or {}
    -- Just after an edit, the status still describes the spec before it.
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    -- A request for a run leaves the generation as it is. The status repeats only a short one.
    local request = (obj.metadata.annotations or {})["qdp-encode.dev/run"] or ""
    local finished = status.phase == "Succeeded" or status.phase == "Failed"
    if finished and not obj.spec.suspend and #request > 0 and #request <= 256 and request ~= status.runRequest then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local health = {Succeeded = "Healthy", Failed = "Degraded", Suspended = "Suspended"}
    -- Between its runs a scheduled job has the outcome of the last one, unless its schedule is paused.
    if obj.spec.schedule and obj.spec.suspend then
      health.Succeeded = "Suspended"
    end
    return {
      status = health[status.phase] or "Progressing",
      message = (status.reason or "") .. ": " .. (status.message or ""),
    }
  resource.customizations.health.qdp-encode.dev_QdpKernelJob: *health
