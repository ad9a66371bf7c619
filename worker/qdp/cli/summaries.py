"""What `qdp plan` and `qdp inspect` show of a job and of an output."""

from typing import TYPE_CHECKING

from qdp.errors import abridge, counted
from qdp.format import describe
from qdp.format.committed import Committed
from qdp.format.plan import Contents, Plan
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec
from qdp.spec.quantity import rough_size

if TYPE_CHECKING:
    from qdp.tasks.encode import EncodeTask

_MOST_SNAPSHOTS = 20


def of_job(spec: AnySpec) -> dict[str, str]:
    """The lines that `qdp plan` shows, by heading.

    A job that may append or replace is planned against what its output holds now.
    """
    from qdp.runner.driver import Driver
    from qdp.tasks.encode import EncodeTask
    from qdp.tasks.jobs import task_for

    driver, has_gpus = Driver(task := task_for(spec)), any(group.gpu_count for group in spec.workers)
    if spec.output.mode != "create" and (output := driver.finished()):
        return {"output": spec.output.uri, "change": f"none: snapshot {output.number} is current"}
    plan, base = task.new_plan(driver.change), driver.change.base
    change = {"change": f"{driver.change.kind}, as snapshot {base.number + 1}" if base else ""}
    if isinstance(task, EncodeTask):
        return _of_encode_job(task, plan, has_gpus) | change
    advice = describe.idle_gpus(plan) if has_gpus else ""
    return _matrix(plan) | {"cost": describe.cost(plan), "output": spec.output.uri, "advice": advice} | change


def _of_encode_job(task: "EncodeTask", plan: Plan, has_gpus: bool) -> dict[str, str]:
    spec = task.settings
    assert isinstance(spec, JobSpec)
    size = plan.rows * plan.stored.row_bytes
    return {
        "input": f"{spec.input.uri} ({counted(len(plan.files), 'file')})",
        "not read": abridge(task.listing.ignored),
        "features": describe.features(plan),
        "steps": describe.steps(plan.spec),
        "encoding": describe.encoding(plan.spec, plan.qubits, plan.dtype),
        "circuit": describe.circuit(plan),
        "measure": describe.measure(plan),
        "way": describe.way(plan),
        "cost": describe.cost(plan),
        "rows": f"{plan.rows:,}",
        "shards": f"{plan.shard_count:,}, of about {counted(plan.shard_rows(0), 'row')}",
        "bytes": f"{size:,} ({rough_size(size)}) of {plan.store}",
        "output": spec.output.uri,
        "advice": describe.store_advice(plan) or (describe.idle_gpus(plan) if has_gpus else ""),
    }


def _matrix(contents: Contents) -> dict[str, str]:
    assert contents.kernel
    axes = {"rows": contents.kernel.rows, "columns": contents.kernel.columns}
    return {
        **{name: f"{axis.uri} ({axis.digest})" if axis else "the same" for name, axis in axes.items()},
        "kernel": f"{describe.kernel(contents.spec)}, on {counted(contents.qubits, 'qubit')}",
        "way": describe.way(contents),
        "matrix": describe.tiles(contents.kernel),
    }


def of_output(output: Committed) -> dict[str, str]:
    manifest = output.manifest
    held = (
        _matrix(manifest) | {"error": describe.truncation(manifest.truncation).strip()}
        if manifest.kernel
        else _rows(output)
    )
    return {
        "output": output.store.uri,
        **held,
        "seconds": ", ".join(f"{step} {seconds:.1f}" for step, seconds in manifest.timings.items()),
        "software": f"qdp-encode {manifest.software.version}, commit {manifest.software.commit or 'unknown'}",
        "manifest": output.digest,
    }


def history(output: Committed) -> list[str]:
    """The lines of a table of snapshots: this one, and the most recent ones before it."""
    lines = [f"{'snapshot':9} {'change':8} {'committed':20} {'rows':>13} {'added':>13}"]
    numbers = range(output.number, -1, -1)
    for snapshot in filter(None, map(output.at, numbers[:_MOST_SNAPSHOTS])):
        manifest = snapshot.manifest
        time = f"{manifest.time:%Y-%m-%dT%H:%M:%SZ}" if manifest.time else "-"
        added = manifest.rows if manifest.added_rows is None else manifest.added_rows
        freed = "  freed" if snapshot is not output and snapshot.is_freed() else ""
        lines.append(
            f"{snapshot.number:<9} {manifest.change or 'create':8} {time:20} {manifest.rows:13,} {added:13,}{freed}"
        )
    if (older := numbers[_MOST_SNAPSHOTS:]) and output.at(older[0]):
        lines.append(f"For the earlier ones, add --snapshot {older[0]}.")
    return ["", *lines]


def _rows(output: Committed) -> dict[str, str]:
    manifest, plan = output.manifest, output.plan()
    features = plan.layout.features if plan else []
    return {
        "input": manifest.spec.get("input", {}).get("uri", ""),
        "features": abridge(feature.name for feature in features),
        "kept": abridge(plan.layout.keep if plan else []),
        "steps": describe.steps(manifest.spec),
        "fitted": manifest.preprocess_digest or "",
        "encoding": describe.encoding(manifest.spec, manifest.qubits, manifest.dtype),
        "circuit": describe.circuit(manifest),
        "qasm": output.store.locate(manifest.circuit_file.path) if manifest.circuit_file else "",
        "measure": describe.measure(manifest),
        "way": describe.way(manifest),
        "error": describe.truncation(manifest.truncation).strip(),
        "rows": f"{manifest.rows:,}",
        "skipped": f"{manifest.skipped_rows:,}",
        "shards": f"{manifest.shard_count:,}",
        "bytes": f"{manifest.bytes:,} ({rough_size(manifest.bytes)}) of {manifest.store}",
    }
