"""How many actors a cluster has room for, where they go, and what each asks for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from qdp.devices import DeviceChoice, DeviceKind
from qdp.errors import ClusterError, SpecError, suggest

#: The most cores that an actor asks for by default. With more, the threads of one Python process get in each
#: other's way, and a busy node may never have room.
_MOST_CORES = {"cpu": 8, "cuda": 12}


@dataclass(frozen=True)
class Node:
    resources: Mapping[str, float]
    id: str = ""
    address: str = ""
    host: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    def answers_to(self, name: str) -> bool:
        return name in (self.id, self.address, self.host)

    def room_for(self, options: Mapping[str, Any]) -> int:
        """How many actors with these options fit, were the node empty."""
        # Ray's selectors also have operators, and those are left for Ray to judge.
        selector = options.get("label_selector") or {}
        plain = {key: value for key, value in selector.items() if not value.startswith(("!", "in("))}
        if not plain.items() <= self.labels.items():
            return 0
        shares = (self.resources.get(name, 0) / amount for name, amount in demand(options).items())
        return int(min(shares, default=1) + 1e-9)


@dataclass(frozen=True)
class ActorGroup:
    count: int
    device: DeviceKind
    #: The arguments of `QdpTaskActor.options`. Compute resources go to actors alone, since a driver that held
    #: a GPU could deadlock a full cluster.
    options: Mapping[str, Any]
    #: The name of the node to which `options` pin the group's actors.
    node: str | None = None

    def hosts(self, nodes: Sequence[Node]) -> list[Node]:
        return [node for node in nodes if node.room_for(self.options)]


def demand(options: Mapping[str, Any]) -> dict[str, float]:
    """An actor's options as the resources that Ray takes from a node."""
    named = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
    amounts = {name: options.get(option) for name, option in named.items()} | (options.get("resources") or {})
    if kind := options.get("accelerator_type"):
        amounts[f"accelerator_type:{kind}"] = 0.001
    return {name: amount for name, amount in amounts.items() if amount}


def size_actors(
    nodes: Sequence[Node], choice: DeviceChoice, workers: int | None, options: Mapping[str, Any]
) -> ActorGroup:
    """Size a group: one actor for each GPU with its share of the cores, or CPU actors that divide the cores.

    Only the nodes that have what `options` asks for are counted, and a value in `options` wins over ours.
    """
    fitting = [node.resources for node in nodes if node.room_for(options)]
    wants_gpu = choice == "cuda" or options.get("accelerator_type")
    gpus = options.get("num_gpus", int(bool(wants_gpu or (choice == "auto" and _having("GPU", fitting)))))
    if choice == "cuda" and not gpus:
        raise SpecError("ray_options: num_gpus is 0, but the device is cuda.")
    device: DeviceKind = choice if choice != "auto" else "cuda" if gpus else "cpu"
    if gpus:
        shares = (node.get("CPU", 0) * gpus / node["GPU"] for node in _having("GPU", fitting))
        ours = {"num_gpus": gpus, "num_cpus": askable_cores(min(min(shares, default=1), _MOST_CORES["cuda"]))}
    else:
        sizes = [node["CPU"] for node in _having("CPU", fitting)] or [1]
        each = math.ceil(workers / len(sizes)) if workers else math.ceil(min(sizes) / _MOST_CORES["cpu"])
        ours = {"num_cpus": askable_cores(min(sizes) / each)}
    options = ours | dict(options)
    return ActorGroup(workers or sum(node.room_for(options) for node in nodes) or 1, device, options)


def pin_actors(
    nodes: Sequence[Node],
    names: Sequence[str],
    choice: DeviceChoice,
    workers: int | None,
    options: Mapping[str, Any],
) -> list[ActorGroup]:
    """Return a group of actors for each named node. The `workers` are dealt out to the nodes in turn."""
    names, groups = list(dict.fromkeys(names))[:workers], []
    for n, name in enumerate(names):
        named = [node for node in nodes if node.answers_to(name)]
        if not named:
            known = [known for node in nodes for known in (node.host, node.address)]
            raise ClusterError(f"The Ray cluster has no live node called {name!r}. {suggest(name, known)}")
        if len(named) > 1:
            ids = ", ".join(node.id for node in named)
            raise SpecError(f"{len(named)} Ray nodes are called {name!r}. Name one by its id: {ids}.")
        # Pin by address if no other node shares it, since a restarted node keeps its address but not its id.
        alone = sum(node.address == named[0].address for node in nodes) == 1
        option, pin = (
            ("resources", {f"node:{named[0].address}": 0.001})
            if alone
            else ("label_selector", {"ray.io/node-id": named[0].id})
        )
        pinned = {**options, option: {**options.get(option, {}), **pin}}
        count = workers and len(range(n, workers, len(names)))
        groups.append(replace(size_actors(named, choice, count, pinned), node=name))
    return groups


def shortfall(group: ActorGroup, nodes: Sequence[Node]) -> str | None:
    """Say why no node can take an actor of the group, or return None if some node can."""
    if group.hosts(nodes):
        return None
    if group.node and not (nodes := [node for node in nodes if node.answers_to(group.node)]):
        return f"The node {group.node} is gone."
    where = f"The node {group.node} does not have" if group.node else "No node has"
    for name, amount in demand(group.options).items():
        if (most := max((node.resources.get(name, 0) for node in nodes), default=0)) < amount:
            if not name.startswith("accelerator_type:"):
                return f"{where} {amount:g} {name}: the most is {most:g}."
            kinds = {
                r.partition(":")[2] for n in nodes for r in n.resources if r.startswith("accelerator_type:")
            }
            return f"{where} the accelerator {name.partition(':')[2]}. There is: {', '.join(sorted(kinds)) or 'none'}."
    return f"{where} all of that together."


def askable_cores(cores: float) -> float:
    """Round cores down to an amount that Ray accepts: a whole number, or a fraction below 1."""
    return math.floor(cores) if cores >= 1 else math.floor(cores * 1000) / 1000


def _having(resource: str, nodes: Sequence[Mapping[str, float]]) -> list[Mapping[str, float]]:
    return [node for node in nodes if node.get(resource)]
