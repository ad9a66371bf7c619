"""A task from its plan to its commit. The driver holds the plan and sees only receipts."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from qdp.errors import CapacityError, StoreError, printable
from qdp.format import commit, describe, npy, store_check
from qdp.format.committed import Committed
from qdp.format.plan import AnyPlan, AnyReceipt
from qdp.format.receipt import Timings
from qdp.format.reports import Progress
from qdp.format.writer import LEAST_BUFFER
from qdp.runner.output import OpenOutput
from qdp.runner.pool import Pool
from qdp.runner.retry import retry_call
from qdp.runner.scheduler import Scheduler
from qdp.runner.task import OutputTask
from qdp.spec.quantity import rough_size
from qdp.spec.uri import S3
from qdp.storage.base import UnavailableError

log = logging.getLogger(__name__)

#: Room on a disk for a shard's header, its receipt and the fixed part of its sidecar, and for each row of that.
_SHARD_OVERHEAD, _ROW_OVERHEAD = npy.HEADER_SIZE + (16 << 10), 16


class Driver:
    def __init__(self, task: OutputTask[Any]) -> None:
        self._task, self._store, self._retries = task, task.store, task.settings.shard_retries
        self._output = OpenOutput(task.store, self._retries, task.check_output)

    def finished(self) -> Committed | None:
        """The task's output, if it is committed. An OutputError if the place is another's. Writes nothing."""
        if output := self._output.committed():
            output.check_present()
        return output

    def run(self, pool: Pool, on_progress: Callable[[Progress], None] = lambda _: None) -> Committed:
        """Do the shards that are missing, and commit. For an output that `finished` found to be open."""
        self._task.review(output := self._output.conclude(partial(self._run, pool, on_progress)))
        return output

    def _run(self, pool: Pool, on_progress: Callable[[Progress], None]) -> Committed:
        task, store, timings, wait = self._task, self._store, Timings(), True
        with timings.of("plan"):
            self._output.check_store()
            plan = retry_call(task.plan, self._retries)
            receipts, lost = self._resumed(plan)
            pending = [shard for shard in range(plan.shard_count) if shard not in receipts]
            self._check_space(plan, pending)
            self._check_large_writes(plan, pending)
        scheduler, to_fit = Scheduler(pool, task.settings), task.shards_to_fit(plan)
        try:
            # A worker comes first, so that a job that no device can take is refused with nothing written.
            with timings.of("start"):
                scheduler.start(task.worker_config(plan), max(len(pending), to_fit))
            if warning := describe.idle_gpus(plan) if scheduler.has_gpus else "":
                log.warning("%s", warning)
            if to_fit:
                with timings.of("fit"):
                    plan = task.fit(plan, scheduler)
            with timings.of("plan"):
                # Where two drivers have both fitted, both go on with the values that were stored first.
                plan, reference = retry_call(partial(commit.publish_plan, store, plan), self._retries)
                retry_call(partial(commit.withdraw_receipts, store, plan.id, lost), self._retries)
            with timings.of(task.step):
                if pending:
                    _collect(scheduler.run(task, plan, pending), plan, receipts, on_progress, warning or None)
            in_order = [receipts[shard] for shard in range(plan.shard_count)]
            fields = {"inputs_digest": plan.inputs_digest, "timings": timings, "plan": reference}
            return self._output.commit(plan.id, plan, in_order, **fields)
        except KeyboardInterrupt:
            wait = False
            raise
        finally:
            pool.close(wait=wait)

    def _resumed(self, plan: AnyPlan) -> tuple[dict[int, AnyReceipt], list[int]]:
        """The receipts that stand, and the shards that have one but have lost their files."""
        receipts = commit.stored_receipts(self._store, plan)
        lost = commit.without_data(self._store, plan.id, receipts)
        for shard in lost:
            del receipts[shard]
        if receipts:
            log.info("Resuming: %d of %d shards are done.", len(receipts), plan.shard_count)
        return receipts, lost

    def _check_large_writes(self, plan: AnyPlan, pending: list[int]) -> None:
        """Whether a shard is sent in parts depends on the workers' memory, unless it is very small or very large."""
        largest = max(map(plan.shard_bytes, pending), default=0)
        if (
            plan.kernel or not self._store.uri.startswith(S3) or largest <= LEAST_BUFFER
        ):  # A tile is one request.
            return
        try:
            self._output.check_store(store_check.check_multipart)
        except StoreError as error:
            if largest > self._store.part_size or isinstance(error, UnavailableError):
                raise
            log.warning("Multipart uploads fail, which an output.shardSize of 16Mi would avoid: %s", error)

    def _check_space(self, plan: AnyPlan, pending: list[int]) -> None:
        rows, free = sum(map(plan.shard_rows, pending)), self._store.free_space()
        need = sum(map(plan.shard_bytes, pending)) + rows * _ROW_OVERHEAD + len(pending) * _SHARD_OVERHEAD
        if free is not None and need > free:
            raise CapacityError(
                f"The job does not fit the disk of {printable(self._store.uri)}: it needs {rough_size(need)}, "
                f"and {rough_size(free)} is free."
            )


def _collect(
    results: Iterable[tuple[int, AnyReceipt]],
    plan: AnyPlan,
    receipts: dict[int, AnyReceipt],
    on_progress: Callable[[Progress], None],
    warning: str | None,
) -> None:
    started, written, rows = time.monotonic(), 0, sum(map(plan.shard_rows, receipts))
    progress = partial(Progress, total_shards=plan.shard_count, total_rows=plan.rows, warning=warning)
    on_progress(progress(shards=len(receipts), rows=rows))
    for shard, receipt in results:
        receipts[shard] = receipt
        rows, written = rows + plan.shard_rows(shard), written + receipt.matrix_bytes
        rate = int(written / (time.monotonic() - started))
        on_progress(progress(shards=len(receipts), rows=rows, bytes_per_second=rate))
