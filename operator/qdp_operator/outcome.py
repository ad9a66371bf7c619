"""Whether a run has succeeded, and what its status then says."""

from qdp.errors import counted
from qdp.format.describe import truncation
from qdp.format.reports import ManifestSummary, Progress
from qdp.spec.job_file import AnySpec
from qdp_operator.status import Reason, Status
from qdp_operator.waiting import expects_new_input
from qdp_operator.world import StoreView, World


def awaits_first_commit(spec: AnySpec, status: Status) -> bool:
    """Whether any manifest that appears is the run's own, and finishes the run.

    That holds only in the mode create. In the other modes, a driver may have more to do to the output.
    """
    return spec.output.mode == "create" and status.has_attempted and not status.unchecked_manifest


def committed(world: World, spec: AnySpec, store: StoreView) -> ManifestSummary | None:
    """Return the snapshot with which the run is done, or None if the run is not done."""
    report = world.report
    if not store.readable:
        return report.manifest if report else None
    is_own = awaits_first_commit(spec, world.status) and not store.other_circuit_file
    # An output outlives inputs that were deleted, but must be compared with inputs that are being made again.
    is_current = store.inputs_match and not expects_new_input(world)
    return store.manifest if is_own or is_current or (report and report.exit_status == 0) else None


def succeed(
    world: World, spec: AnySpec, status: Status, store: StoreView, manifest: ManifestSummary
) -> Status:
    rows, added = manifest.rows + manifest.skipped_rows, _added_rows(world, spec, store, manifest)
    progress = Progress(total_shards=manifest.shards, total_rows=rows, shards=manifest.shards, rows=rows)
    message = f"Committed {counted(manifest.rows, 'row')} in {counted(manifest.shards, 'shard')}."
    if manifest.columns is not None:
        message = f"Committed a {manifest.rows:,} by {manifest.columns:,} matrix in {counted(manifest.shards, 'tile')}."
    if manifest.skipped_rows:
        message += f" Skipped {counted(manifest.skipped_rows, 'bad row')}."
    message += truncation(manifest.truncation)
    if added != manifest.rows and (status.run > 1 or spec.output.mode != "create"):
        message += f" This run added {counted(added, 'row') if added else 'no rows'}."
    status = status.noting(inputs_seen=store.inputs_seen or status.record.inputs_seen).but(
        manifest=manifest,
        progress=progress,
        added_rows=added,
        last_success_time=world.now,
        next_attempt_time=None,
    )
    return status.saying("Succeeded", Reason.COMMITTED, message)


def _added_rows(world: World, spec: AnySpec, store: StoreView, manifest: ManifestSummary) -> int:
    status, report = world.status, world.report
    if not status.has_attempted:
        return 0
    if not store.readable and report and report.added_rows is not None:
        return report.added_rows
    return manifest.rows_added_since(status.record.base_digest, status.record.base_rows, spec.output.mode)
