"""Running a job from Python."""

import importlib.util
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qdp.calls import check_callback, explains_signature
from qdp.devices import DeviceChoice
from qdp.errors import SpecError, missing_extra
from qdp.format.manifest import Manifest
from qdp.format.reports import Progress
from qdp.runner.driver import Driver
from qdp.runner.pool import LocalPool, Pool, check_workers
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec, load_job, spec_in
from qdp.spec.kernel import KernelJobSpec
from qdp.tasks.jobs import task_for

log = logging.getLogger(__name__)


@explains_signature
def run(
    spec_or_path: AnySpec | Mapping[str, Any] | str | os.PathLike[str],
    *,
    ray: str | None = None,
    workers: int | None = None,
    device: DeviceChoice = "auto",
    nodes: Sequence[str] = (),
    ray_options: Mapping[str, Any] | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Manifest:
    """Run a job to its commit, resuming it if it was begun before, and return its manifest.

    The job is a YAML file, a JobSpec or a KernelJobSpec, or a mapping with either the spec or the whole resource.
    `ray` is "local" for a private Ray on this machine, or "auto" or an address for a cluster; without it the job runs
    in this process. `nodes` pins the actors to nodes, named by host, address or id. `ray_options` are those of
    `Actor.options`, and go to the actors alone.
    """
    spec = as_spec(spec_or_path)
    check_workers(device, workers)
    check_callback("on_progress", on_progress, "progress")
    if ray is None and (nodes or ray_options):
        raise SpecError("Nodes and Ray options need Ray: pass ray= or --ray.")
    driver = Driver(task_for(spec))
    if output := driver.finished():
        log.info("Nothing to do: this job's output is already committed.")
        return output.manifest
    pool: Pool = LocalPool(device, workers)
    if ray is not None:
        if not importlib.util.find_spec("ray"):
            raise missing_extra("Running on Ray", "Ray", "ray")
        from qdp.cluster.pool import RayPool

        pool = RayPool(ray, device, workers, nodes=nodes, options=ray_options)
    return driver.run(pool, on_progress or (lambda _: None)).manifest


def as_spec(job: AnySpec | Mapping[str, Any] | str | os.PathLike[str]) -> AnySpec:
    if isinstance(job, AnySpec):
        return job
    if isinstance(job, str | os.PathLike):
        return load_job(job)
    if not isinstance(job, Mapping):
        raise SpecError(f"A job is one YAML file, spec or mapping, not {type(job).__name__}.")
    if "kind" in job:
        return spec_in(dict(job))
    spec = job.get("spec", job)
    is_kernel = (
        isinstance(spec, Mapping) and "input" not in spec and {"rows", "columns", "kernel"} & spec.keys()
    )
    return (KernelJobSpec if is_kernel else JobSpec).parse(spec, snake_case=True)
