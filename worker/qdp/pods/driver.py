"""The Ray job's entry point, on the head."""

import json
import logging
import math
import os
import sys
import traceback

from qdp.cluster.pool import RayPool
from qdp.cluster.sizing import ActorGroup, askable_cores
from qdp.errors import QdpError
from qdp.pods.heartbeat import HeartbeatWriter
from qdp.pods.submitter import result_line
from qdp.runner.driver import Driver
from qdp.spec.handover import INPUT_NOTICE, VARIABLE, Actors, Handover
from qdp.storage import Connection
from qdp.tasks.jobs import task_for


def main() -> int:
    logging.basicConfig(format="%(asctime)s %(message)s", stream=sys.stdout)
    logging.getLogger("qdp").setLevel(logging.INFO)
    try:
        _run(Handover.parse(json.loads(os.environ[VARIABLE])))
    except QdpError as error:
        print(result_line(str(error)), flush=True)
        return error.exit_status
    except Exception as error:
        traceback.print_exc()
        print(result_line(f"{type(error).__name__}: {str(error).strip()[-500:]}"), flush=True)
        return 1
    return 0


def _run(handover: Handover) -> None:
    awaited: str | None = None

    def on_wait(notice: str | None) -> None:
        nonlocal awaited
        awaited = notice and f"{INPUT_NOTICE} {notice}"

    # The endpoint is the spec's and no other, since that is where the operator looks.
    driver = Driver(task := task_for(handover.spec, Connection.of(handover.spec), on_wait))
    if not driver.finished():
        # Pods may take hours to be scheduled. The operator shows why, and keeps the deadline.
        pool = RayPool("auto", groups=[_group(actors) for actors in handover.actors], patience=math.inf)
        with HeartbeatWriter(task.store, handover.run_id, lambda: awaited or pool.notice) as heartbeat:
            driver.run(pool, heartbeat.update)


def _group(actors: Actors) -> ActorGroup:
    options = {"num_cpus": askable_cores(actors.cpus), "num_gpus": actors.gpus}
    kind = {"accelerator_type": actors.accelerator_type} if actors.accelerator_type else {}
    return ActorGroup(actors.count, actors.device, options | {"resources": {actors.resource: 1}} | kind)


if __name__ == "__main__":
    sys.exit(main())
