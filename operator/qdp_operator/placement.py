"""What a job's locality and network interface mean for its pods."""

import json
from collections.abc import Sequence

from qdp.errors import SpecError
from qdp.spec.handover import NODE_LABELS_VARIABLE
from qdp.spec.input import Locality
from qdp_operator.kube import Object

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
#: A pod cannot read its node's labels, but from Kubernetes 1.35 it is given copies of these two.
_KNOWN_IN_A_POD = {
    "topology.kubernetes.io/zone": ("QDP_ZONE", "metadata.labels['topology.kubernetes.io/zone']"),
    "topology.kubernetes.io/region": ("QDP_REGION", "metadata.labels['topology.kubernetes.io/region']"),
    "kubernetes.io/hostname": ("QDP_HOST", "spec.nodeName"),
}


def check_affinity(affinity: Object, field: str) -> None:
    """Check the shape of the part of an affinity that we add to. The rest is passed on as it is written."""
    nodes = affinity.get("nodeAffinity") or {}
    if not isinstance(nodes, dict) or not isinstance(nodes.get(_PREFERRED) or [], list):
        raise SpecError(f"{field}.nodeAffinity: expected a mapping, with a list as its {_PREFERRED}.")


def prefer_near_nodes(pod_spec: Object, locality: Sequence[Locality]) -> None:
    """Make a worker's pod prefer the nodes near its input, and tell its actors their node's labels."""
    if not locality:
        return
    terms = [
        {
            "weight": 50,
            "preference": {
                "matchExpressions": [
                    {"key": key, "operator": "In", "values": [value]} for key, value in labels
                ]
            },
        }
        for labels in dict.fromkeys(tuple(sorted(entry.node_labels.items())) for entry in locality)
    ]
    affinity, selector = pod_spec.get("affinity", {}), pod_spec.get("nodeSelector", {})
    nodes = affinity.get("nodeAffinity") or {}
    pod_spec["affinity"] = affinity | {
        "nodeAffinity": nodes | {_PREFERRED: [*(nodes.get(_PREFERRED) or ()), *terms]}
    }
    found = {label: f"$({name})" for label, (name, _) in _KNOWN_IN_A_POD.items()}
    selected = {key.replace("$", "$$"): value.replace("$", "$$") for key, value in selector.items()}
    pod_spec["containers"][0]["env"] += [
        *(
            {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
            for name, path in _KNOWN_IN_A_POD.values()
        ),
        {"name": NODE_LABELS_VARIABLE, "value": json.dumps(found | selected)},
    ]


def bind_to_interface(group: Object, interface: str | None) -> None:
    """Make a RayCluster's head group or worker group use the address of a network interface.

    A pod that lacks the interface ends, and its termination message says why.
    """
    if not interface:
        return
    # KubeRay runs a container's command in bash, ahead of `ray start`. The name is letters, digits and `-_.`.
    command = f"QDP_ADDRESS=`python -m qdp address {interface}` || exit 1"
    container = group["template"]["spec"]["containers"][0]
    container |= {"command": [command], "terminationMessagePolicy": "FallbackToLogsOnError"}
    group["rayStartParams"]["node-ip-address"] = "$QDP_ADDRESS"
