"""The task of a job of either kind."""

from collections.abc import Callable
from typing import Any

from qdp.runner.task import OutputTask
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec
from qdp.storage import Connection


def task_for(
    spec: AnySpec, connection: Connection | None = None, on_wait: Callable[[str | None], None] | None = None
) -> OutputTask[Any]:
    """Return the task that runs an encode job or a kernel job.

    Given `on_wait`, a kernel task waits for its inputs to be committed, and calls `on_wait` with the reason.
    """
    if isinstance(spec, JobSpec):
        from qdp.tasks.encode import EncodeTask

        return EncodeTask(spec, connection)
    from qdp.tasks.kernel.task import KernelTask

    return KernelTask(spec, connection, on_wait)
