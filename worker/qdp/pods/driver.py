"""The Ray job's entry point, on the head."""

import contextlib
import json
import logging
import math
import os
import sys
import time
import traceback
from collections.abc import Callable

from qdp.cluster.pool import RayPool
from qdp.cluster.sizing import ActorGroup, askable_cores
from qdp.errors import OutputError, QdpError, printable
from qdp.format.commit import check_unclaimed
from qdp.format.committed import Committed
from qdp.format.reports import ManifestSummary
from qdp.pods.heartbeat import HeartbeatWriter
from qdp.pods.submitter import added_rows_line, result_line
from qdp.runner.driver import Driver
from qdp.spec.handover import INPUT_NOTICE, VARIABLE, Actors, Handover
from qdp.spec.job import JobSpec
from qdp.storage import Connection, open_store
from qdp.storage.base import Store
from qdp.tasks.jobs import task_for

log = logging.getLogger("qdp.pods.driver")

_WAIT_SECONDS = 5


def main() -> int:
    logging.basicConfig(format="%(asctime)s %(message)s", stream=sys.stdout)
    logging.getLogger("qdp").setLevel(logging.INFO)
    try:
        added_rows = _run(Handover.parse(json.loads(os.environ[VARIABLE])))
    except QdpError as error:
        print(result_line(str(error)), flush=True)
        return error.exit_status
    except Exception as error:
        traceback.print_exc()
        print(result_line(f"{type(error).__name__}: {str(error).strip()[-500:]}"), flush=True)
        return 1
    print(added_rows_line(added_rows), flush=True)
    return 0


def _run(handover: Handover) -> int:
    """Run the job, and return the number of rows that it added to the output."""
    spec = handover.spec
    awaited: str | None = None
    pool: RayPool | None = None

    def on_wait(notice: str | None) -> None:
        nonlocal awaited
        awaited = notice and f"{INPUT_NOTICE} {notice}"

    # The endpoint is the spec's and no other, since that is where the operator looks.
    driver = Driver(task := task_for(spec, Connection.of(spec), on_wait))
    if not (before := Committed.find(task.store)):
        check_unclaimed(task.store)  # Not even a heartbeat is written among someone else's files.
    # The heartbeat begins this early because finding out which input files are new can take long.
    with HeartbeatWriter(
        task.store, handover.run_id, lambda: awaited or (pool.notice if pool else None)
    ) as heartbeat:
        if isinstance(spec, JobSpec) and spec.preprocess.source:
            _wait_for_fit(open_store(spec.preprocess.source, Connection.of(spec)), on_wait)
        if driver.finished():
            return 0
        # Pods may take hours to be scheduled. The operator shows why, and keeps the deadline.
        pool = RayPool("auto", groups=[_group(actors) for actors in handover.actors], patience=math.inf)
        output = driver.run(pool, heartbeat.update)
    digest, rows = (before.digest, before.manifest.rows) if before else (None, 0)
    return ManifestSummary.of(output).rows_added_since(digest, rows, spec.output.mode)


def _wait_for_fit(source: Store, on_wait: Callable[[str | None], None]) -> None:
    """Wait until the output that `preprocess.from` names is committed, since its job may be yet to finish.

    If that output is damaged, the wait ends, and the task reports the damage.
    """
    notice = f"Waiting for its input. preprocess.from: no output is committed at {printable(source.uri)}."
    with contextlib.suppress(OutputError):
        if not Committed.find(source):
            log.info("%s", notice)
            on_wait(notice)
            while not Committed.find(source):
                time.sleep(_WAIT_SECONDS)
    on_wait(None)


def _group(actors: Actors) -> ActorGroup:
    options = {"num_cpus": askable_cores(actors.cpus), "num_gpus": actors.gpus}
    kind = {"accelerator_type": actors.accelerator_type} if actors.accelerator_type else {}
    return ActorGroup(actors.count, actors.device, options | {"resources": {actors.resource: 1}} | kind)


if __name__ == "__main__":
    sys.exit(main())
