"""The fit task: one pass over the input for each step of preprocessing. Workers send back only statistics."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from numpy.typing import NDArray

from qdp.errors import InputError
from qdp.format.plan import Plan
from qdp.inputs.base import Batch
from qdp.preprocess.fit import fit, without_data
from qdp.preprocess.fitted import Fitted
from qdp.preprocess.statistics import Statistics, join_all, summarize
from qdp.preprocess.transform import Transform
from qdp.runner.scheduler import Scheduler
from qdp.runner.task import Task, Work
from qdp.spec.job import JobSpec
from qdp.tasks.reader import ReadTicket
from qdp.tasks.rejection import reject_bad_rows
from qdp.tasks.shards import RowShards
from qdp.tasks.workspace import RowsWorkspace

log = logging.getLogger(__name__)

#: A worker summarizes this many bytes of float64 features at a time.
PART_BYTES = 32 << 20
_MOST_PARTS = 10_000


class FitTask(Task[Plan, Statistics | None]):
    """The pass over the input for the step that follows those already `fitted`."""

    def __init__(self, spec: JobSpec, fitted: Sequence[Fitted] = ()) -> None:
        self._spec, self._fitted = spec, fitted

    def shards(self, plan: Plan) -> RowShards:
        """Divide the rows for fitting.

        These are not the output's shards, so that the job's `output` fields change no fitted value.
        """
        width = plan.layout.width
        # A covariance matrix should be small beside the rows that it stands for.
        least = 4 * width if any(step.type == "pca" for step in self._spec.preprocess.steps) else 1
        count = min(_MOST_PARTS, -(-plan.rows // max(least, PART_BYTES // (8 * width))))
        bounds = [plan.rows * n // count for n in range(count + 1)]
        return RowShards(plan, bounds, 8 * width, self._spec.input.locality)

    def work(self, plan: Plan) -> Work[Statistics | None]:
        pairs = self._spec.preprocess.steps[len(self._fitted)].type == "pca"
        return partial(_summarize, Transform(self._fitted, fills=plan.layout.fills_nulls), pairs)


def fit_steps(spec: JobSpec, plan: Plan, scheduler: Scheduler) -> list[Fitted]:
    fitted: list[Fitted] = []
    for step in spec.preprocess.steps:
        if ready := without_data(step, plan.layout.width):
            fitted.append(ready)
            continue
        log.info("Fitting step %d of %d: %s.", len(fitted) + 1, len(spec.preprocess.steps), step.type)
        if not (statistics := join_all(scheduler.run(FitTask(spec, fitted), plan))):
            raise InputError(f"All {plan.rows:,} rows are bad. Run without onBadRow: skip to see why.")
        by_column = Transform(fitted).keeps_columns
        name_of = (lambda n: f"column {plan.layout.label(n)}") if by_column else "component {}".format
        fitted.append(fit(step, statistics, name_of))
    return fitted


def _summarize(
    transform: Transform, pairs: bool, workspace: RowsWorkspace, ticket: ReadTicket
) -> Statistics | None:
    def good_rows(batch: Batch) -> NDArray[Any]:
        workspace.context.check_running()
        # Midway through the steps, it is not yet known which rows the feature map will refuse.
        return reject_bad_rows(batch, workspace.config, *transform.apply(batch.features))[0].features

    with workspace.reader.reading(ticket) as batches:
        return summarize(map(good_rows, batches), pairs)
