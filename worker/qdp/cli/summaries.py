"""What `qdp plan` and `qdp inspect` show of a job and of an output."""

from qdp.errors import abridge, counted
from qdp.format import describe
from qdp.format.committed import Committed
from qdp.format.plan import Contents
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec
from qdp.spec.kernel import KernelJobSpec
from qdp.spec.quantity import rough_size


def of_job(spec: AnySpec) -> dict[str, str]:
    has_gpus = any(group.gpus for group in spec.workers)
    return _of_encode_job(spec, has_gpus) if isinstance(spec, JobSpec) else _of_kernel_job(spec, has_gpus)


def _of_encode_job(spec: JobSpec, has_gpus: bool) -> dict[str, str]:
    from qdp.tasks.encode import EncodeTask

    plan = (task := EncodeTask(spec)).new_plan()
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


def _of_kernel_job(spec: KernelJobSpec, has_gpus: bool) -> dict[str, str]:
    from qdp.tasks.kernel.task import KernelTask

    plan = KernelTask(spec).new_plan()
    advice = describe.idle_gpus(plan) if has_gpus else ""
    return _matrix(plan) | {"cost": describe.cost(plan), "output": spec.output.uri, "advice": advice}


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
