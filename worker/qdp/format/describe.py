"""Plans and manifests in words, for logs and the terminal."""

from typing import Any

from qdp.errors import abridge, counted
from qdp.format.manifest import Manifest
from qdp.format.plan import Contents, KernelPlan, Plan
from qdp.format.tiles import KernelInfo
from qdp.spec.encoding import QASM_DIGEST
from qdp.spec.methods import MAX_QUBITS
from qdp.spec.quantity import rough_size

_WAYS = {
    "state": "the whole state vector",
    "cones": "light cones",
    "mps": "matrix product states",
    "product": "product states",
    "measurements": "stored measurements",
}
_TIMES = {"d": 86_400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6}


def features(plan: Plan) -> str:
    names = [feature.name or "the whole array" for feature in plan.layout.features]
    kept = f"; keeping {abridge(plan.layout.keep)}" if plan.layout.keep else ""
    return f"{abridge(names)} ({plan.layout.width:,} a row){kept}"


def size(plan: Plan) -> str:
    held = {"states": "", "features": "features for ", "measurements": f"{plan.dtype} measurements of "}[
        plan.store
    ]
    kind = "" if plan.columns else f" {plan.dtype}"
    return (
        f"{counted(plan.rows, 'row')} in {counted(len(plan.files), 'file')} -> {counted(plan.shard_count, 'shard')}, "
        f"{rough_size(plan.rows * plan.stored.row_bytes)} of {held}{plan.qubits}-qubit{kind} states"
    )


def tiles(kernel: KernelInfo) -> str:
    rows, columns = kernel.shape
    return (
        f"{rows:,} by {columns:,} in {counted(kernel.tile_count, 'tile')}, {rough_size(8 * rows * columns)}"
    )


def kernel(identity: dict[str, Any]) -> str:
    wanted = {"type": "fidelity", **identity.get("kernel", {})}
    return ", ".join(value if name == "type" else f"{name}={value}" for name, value in wanted.items())


def summary(manifest: Manifest) -> str:
    if manifest.kernel:
        return f"a matrix of {tiles(manifest.kernel)}.{truncation(manifest.truncation)}"
    skipped = f"; skipped {counted(manifest.skipped_rows, 'bad row')}" if manifest.skipped_rows else ""
    shards = counted(manifest.shard_count, "shard")
    totals = f"{counted(manifest.rows, 'row')} in {shards}, {rough_size(manifest.bytes)}{skipped}."
    return totals + truncation(manifest.truncation)


def change(manifest: Manifest) -> str:
    """A sentence that says how a snapshot after the first differs from the one before it."""
    said = {
        "append": f"adds {counted(manifest.added_rows or 0, 'row')}",
        "replace": "replaces the one before, which stays until `qdp clean --keep-snapshots` frees it",
        "repair": "repairs the damaged shards",
    }
    return f"Snapshot {manifest.snapshot} {said[manifest.change or 'replace']}."


def truncation(bound: float | None) -> str:
    """A sentence on the error from truncation, with a space before it. Empty if nothing was truncated."""
    return f" Truncation changed no value by more than {bound:.2g}." if bound else ""


def measure(contents: Contents) -> str:
    if not (wanted := contents.spec.get("measure")):
        return ""
    what = abridge(wanted.get("observables", ()))
    what = what or f"probabilities on qubits {abridge(map(str, wanted['probabilities']))}"
    how = (
        f"{counted(wanted['shots'], 'shot')}, seed {wanted.get('seed', 0)}"
        if "shots" in wanted
        else "no shots"
    )
    return f"{what} ({counted(contents.columns or 0, 'column')}); {how}"


def way(contents: Contents) -> str:
    if not (chosen := contents.simulation):
        return ""
    within = f"truncated by at most {chosen.tolerance:g}" if chosen.tolerance else "exact"
    return f"{_WAYS[chosen.way]}, {within}: {chosen.reason}"


def cost(plan: Plan | KernelPlan) -> str:
    if not (chosen := plan.simulation):
        return ""
    unit, count = "row", plan.rows
    if plan.kernel:
        unit, count = "pair", count * plan.kernel.shape[1] // (1 if plan.kernel.columns else 2)
    one, every = (_rough_time(units * chosen.nanoseconds / 1e9) for units in (1, count))
    return f"roughly {one} a {unit} and {every} in all, on one core"


def _rough_time(seconds: float) -> str:
    unit, length = next((pair for pair in _TIMES.items() if seconds >= pair[1]), ("ns", 1e-9))
    return f"{float(f'{seconds / length:.1g}'):,.0f} {unit}"


def idle_gpus(contents: Contents) -> str:
    """The warning for a job that has GPUs but would run on the CPU. Empty if the job would use them."""
    if not (contents.simulation and contents.simulation.way in ("mps", "product")):
        return ""
    dense = " To simulate state vectors on them instead, set simulator.type: dense." * (
        contents.qubits <= MAX_QUBITS and contents.simulation.way == "mps"
    )
    states = _WAYS[contents.simulation.way].capitalize()
    return f"{states} run on the CPU, so this job's GPUs stay idle. Give it CPU workers.{dense}"


def steps(identity: dict[str, Any]) -> str:
    wanted = identity.get("preprocess", {})
    own = [
        " ".join(str(value) if name == "type" else f"{name}={value}" for name, value in step.items())
        for step in wanted.get("steps", ())
    ]
    return f"those fitted in {wanted['from']}" if "from" in wanted else ", ".join(own)


def encoding(identity: dict[str, Any], qubits: int, dtype: str) -> str:
    given = identity.get("encoding", {})
    options = [
        f"{name}={value}" for name, value in given.items() if name not in ("method", "qubits", QASM_DIGEST)
    ]
    return ", ".join([str(given.get("method")), *options, counted(qubits, "qubit"), dtype])


def circuit(contents: Contents) -> str:
    if not (info := contents.circuit):
        return ""
    counts = map(counted, (contents.qubits, contents.width or 0, info.gates), ("qubit", "feature", "gate"))
    return f"{', '.join(counts)}, depth {info.depth:,}"


def store_advice(plan: Plan) -> str:
    if plan.store != "states":
        return ""
    small = plan.model_copy(update={"store": "features"}).stored.row_bytes
    if 4 * small > plan.stored.row_bytes:
        return ""
    return (
        f"With output.store: features this would take {rough_size(plan.rows * small)}, "
        f"1/{plan.stored.row_bytes // small:,} as much, and readers would make the same states themselves."
    )
