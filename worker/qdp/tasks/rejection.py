"""Parting the rows of a batch that can be encoded from those that cannot."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, Fault
from qdp.errors import InputError, printable
from qdp.inputs.base import Batch
from qdp.inputs.layout import Layout
from qdp.tasks.workspace import RowsConfig


def reject_bad_rows(
    batch: Batch, job: RowsConfig, features: NDArray[Any], bad: BadRows
) -> tuple[Batch, BadRows]:
    """Return the good rows, with `features` in place of the batch's own, and the faults of the bad rows.

    The bad rows are those in `bad` and those that could not be read, and are returned by their numbers in the
    file. Unless the job skips bad rows, the first one raises an InputError.
    """
    if not (bad := bad | batch.faults):
        return replace(batch, features=features), {}
    skipped = {int(batch.rows[n]): Fault(job.layout.label(bad[n].column), bad[n].reason) for n in sorted(bad)}
    if job.input.on_bad_row == "fail":
        row, fault = next(iter(skipped.items()))
        cure = f"Fix the file, {_other_cure(fault, job.layout)}"
        raise InputError(
            f"{printable(os.path.join(job.input_root, batch.file))}: row {row}{fault} Rows count from 0. "
            f"{'Raise one of those, ' if 'simulator.maxBond' in fault.reason else cure}"
            "or leave bad rows out with onBadRow: skip (--on-bad-row skip)."
        )
    good = np.ones(len(batch.rows), bool)
    good[list(bad)] = False
    kept = None if batch.kept is None else batch.kept.filter(good)
    return Batch(batch.file, batch.rows[good], features[good], kept), skipped


def _other_cure(fault: Fault, layout: Layout) -> str:
    if fault.reason.endswith("is not a number") and not any(map(str.isdigit, fault.reason)):
        return "list the cell in input.csv.nulls (--csv nulls=CELL) if it marks a gap, "
    if "by way of arccos(" in fault.reason or "by way of arcsin(" in fault.reason:
        return (
            "end the preprocessing with a step that keeps to [-1, 1] (--step minmax,min=-1,max=1,clip=true), "
        )
    # A fill step fills single numbers, and not a list or an image that is missing as a whole.
    is_whole = any(feature.name == fault.column and feature.width > 1 for feature in layout.features)
    can_fill = fault.reason in ("null", "NaN") and not is_whole and not layout.fills_nulls
    return "fill gaps with a fill step (--step fill), " if can_fill else ""
