"""Merging a job's pod templates under the pod that the operator made."""

from collections.abc import Iterable

from qdp.spec.pod_template import MAIN, PodTemplate
from qdp_operator.kube import Object

#: What the `restricted` Pod Security Standard asks of every container.
CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
#: These mappings are merged key by key. Any other replaces an earlier one.
_MERGED = (
    MAIN,
    "metadata",
    "labels",
    "annotations",
    "spec",
    "securityContext",
    "capabilities",
    "nodeSelector",
    "affinity",
)
#: An item of these lists replaces an earlier one that has the same value of this field.
_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "volumeMounts": "mountPath",
}
#: These lists are joined. Any other replaces an earlier one.
_JOINED = ("envFrom", "tolerations")


def merged(*layers: Object) -> Object:
    """Merge the layers of a pod. Each layer wins over those before it."""
    result: Object = {}
    for layer in layers:
        for field, value in layer.items():
            below = result.get(field)
            if isinstance(value, dict) and isinstance(below, dict) and field in _MERGED:
                value = merged(below, value)
            elif isinstance(value, list) and isinstance(below, list):
                value = _merged_list(field, below, value)
            result[field] = value
    return result


def _merged_list(field: str, below: list[Object], above: list[Object]) -> list[Object]:
    if field not in _KEYS:
        return [*below, *above] if field in _JOINED else above
    # An item keeps its place, since a variable can refer only to those before it.
    return list({item[_KEYS[field]]: item for item in (*below, *above)}.values())


def layer_of(template: PodTemplate) -> Object:
    """Return a template as a layer for `merged`, with the job's own container apart under the key `main`."""
    layer = template.document()
    if containers := layer.get("spec", {}).get("containers"):
        layer["spec"]["containers"] = [one for one in containers if one["name"] != MAIN]
        layer[MAIN] = next((one for one in containers if one["name"] == MAIN), {})
    return layer


def as_pod(layers: Object, *, runs_to_completion: bool) -> Object:
    """Make a pod template from merged layers.

    Our container comes first, since KubeRay takes that for Ray's.
    """
    spec = dict(layers["spec"])
    first, sidecars = _confined(spec.pop("initContainers", ())), _confined(spec.pop("containers", ()))
    if runs_to_completion:
        # An ordinary sidecar would keep the pod from ever finishing. Kubernetes stops this kind by itself.
        first, sidecars = [*first, *(one | {"restartPolicy": "Always"} for one in sidecars)], []
    spec |= {"containers": [*_confined([layers[MAIN]]), *sidecars]} | (
        {"initContainers": first} if first else {}
    )
    return {"metadata": layers["metadata"], "spec": spec}


def _confined(containers: Iterable[Object]) -> list[Object]:
    return [merged(container, {"securityContext": CONFINED}) for container in containers]
