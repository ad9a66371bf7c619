"""Running a task from its plan to its commit. The driver holds the plan and sees only receipts."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from qdp.errors import CapacityError, OutputError, StoreError, printable
from qdp.format import commit, describe, npy, store_check
from qdp.format.change import Change
from qdp.format.committed import OR_REPLACE, Committed
from qdp.format.damage import noted_repair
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

#: The disk space allowed for a shard's header, its receipt and the fixed part of its sidecar, and the space
#: for each row of the sidecar.
_SHARD_OVERHEAD, _ROW_OVERHEAD = npy.HEADER_SIZE + (16 << 10), 16


class Driver:
    def __init__(self, task: OutputTask[Any]) -> None:
        self._task, self._store, self._retries = task, task.store, task.settings.shard_retries
        #: The change that the output still needs, as `finished` last found it.
        self.change = Change()
        self._plan_id: str | None = None

    def finished(self) -> Committed | None:
        """Return the task's output if it needs no change, and otherwise None. This writes nothing.

        Raises an OutputError if the output belongs to another job.
        """
        while output := Committed.find(self._store):
            try:
                change = retry_call(partial(self._change_to, output), self._retries)
            except OutputError:
                # What looks like damage may be a snapshot that was just freed, after a newer one was
                # committed.
                if output.at(output.number + 1):
                    continue
                raise
            self.change = change or self.change
            return None if change else output
        commit.check_unclaimed(self._store)
        self.change = Change()
        return None

    def run(self, pool: Pool, on_progress: Callable[[Progress], None] = lambda _: None) -> Committed:
        """Do the shards that are missing, and commit. Call this after `finished` has returned None."""
        while True:
            self._plan_id = None
            output = self._output.conclude(partial(self._run, pool, on_progress))
            if output.plan_id != self._plan_id:
                log.info("Another run has committed first.")
            elif self.change.base:
                log.info("%s", describe.change(output.manifest))
            if output.plan_id == self._plan_id and self.change.kind != "repair":
                self._task.review(output)
                return output
            if current := self.finished():
                return current

    @property
    def _output(self) -> OpenOutput:
        return OpenOutput(self._store, self._retries, self.change)

    def _change_to(self, output: Committed) -> Change | None:
        change = self._task.change_to(output)
        if change and change.kind == "replace":
            return change
        if repair := noted_repair(output):
            if repair.kind == "replace" and (change or output.manifest.input_lists):
                raise OutputError(
                    f"{printable(self._store.uri)} has a damaged document, and must be made anew from the files that "
                    f"the input has now. Restore the document, {OR_REPLACE}"
                )
            return repair
        # An append never lists the output, so that its cost does not grow with the rows already there.
        if self._task.settings.output.mode != "append":
            output.check_present()
        return change

    def _run(self, pool: Pool, on_progress: Callable[[Progress], None]) -> Committed:
        task, store, timings, wait = self._task, self._store, Timings(), True
        with timings.of("plan"):
            self._output.check_store()
            plan = retry_call(partial(task.plan, self.change), self._retries)
            self._plan_id, wanted = plan.id, sorted(self.change.damaged) or range(plan.shard_count)
            receipts, lost = self._resumed(plan, len(wanted))
            pending = [shard for shard in wanted if shard not in receipts]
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
                    results = scheduler.run(task, plan, pending)
                    _collect(results, plan, wanted, receipts, on_progress, warning or None)
            fields = {"inputs_digest": plan.inputs_digest, "timings": timings, "plan": reference}
            if task.settings.output.mode != "create":  # The output is meant to get more snapshots.
                fields["format_version"] = 2
            return self._output.commit(plan.id, plan, [receipts[shard] for shard in wanted], **fields)
        except KeyboardInterrupt:
            wait = False
            raise
        finally:
            pool.close(wait=wait)

    def _resumed(self, plan: AnyPlan, wanted: int) -> tuple[dict[int, AnyReceipt], list[int]]:
        """Return the stored receipts that are still good, and the shards that have a receipt but no files."""
        receipts = commit.stored_receipts(self._store, plan)
        lost = commit.without_data(self._store, plan.id, receipts)
        for shard in lost:
            del receipts[shard]
        if receipts:
            log.info("Resuming: %d of %d shards are done.", len(receipts), wanted)
        return receipts, lost

    def _check_large_writes(self, plan: AnyPlan, pending: list[int]) -> None:
        """Check that S3 takes multipart uploads, if a shard may need one.

        Whether a shard is sent in parts depends on the workers' memory, unless the shard is very small or
        very large. So a failed check is only a warning for the sizes between.
        """
        largest = max(map(plan.shard_bytes, pending), default=0)
        # A kernel's tile is always written in one request.
        if plan.kernel or not self._store.uri.startswith(S3) or largest <= LEAST_BUFFER:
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
    wanted: Sequence[int],
    receipts: dict[int, AnyReceipt],
    on_progress: Callable[[Progress], None],
    warning: str | None,
) -> None:
    started, written, rows = time.monotonic(), 0, sum(map(plan.shard_rows, receipts))
    progress = partial(
        Progress, total_shards=len(wanted), total_rows=sum(map(plan.shard_rows, wanted)), warning=warning
    )
    on_progress(progress(shards=len(receipts), rows=rows))
    for shard, receipt in results:
        receipts[shard] = receipt
        rows, written = rows + plan.shard_rows(shard), written + receipt.matrix_bytes
        rate = int(written / (time.monotonic() - started))
        on_progress(progress(shards=len(receipts), rows=rows, bytes_per_second=rate))
