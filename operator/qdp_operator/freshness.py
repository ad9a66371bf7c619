"""Whether a driver would have anything to do.

This mirrors the tasks' `change_to`. Where there is doubt, the output does not count as current, so that a
driver looks at it.
"""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from qdp.document import digest_of
from qdp.errors import InputError, OutputError
from qdp.format.committed import Committed
from qdp.format.damage import noted_repair
from qdp.format.held import new_files
from qdp.format.reuse import check_same_fit, fitted_source
from qdp.format.sides import check_same_sides
from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec
from qdp.spec.kernel import KernelJobSpec
from qdp.spec.uri import S3, canonical_uri
from qdp.storage.base import DeniedError
from qdp.storage.listing import Listing, NoInputError, list_wanted, split_glob
from qdp_operator.kinds import can_read
from qdp_operator.stores import JobStores, TooMuchError
from qdp_operator.world import Question, StoreView, settled_digest


def compare(
    view: StoreView, spec: AnySpec, output: Committed | None, stores: JobStores, question: Question
) -> StoreView:
    """Return `view` with what the job's inputs show. `output`, if there is one, has the job's identity.

    Raises an OutputError for a conflict, and an InputError for an input that a driver would need and not
    find.
    """
    if isinstance(spec, KernelJobSpec):
        return _compare_sides(view, spec, output, stores, question)
    return _compare_files(view, spec, output, stores, question)


def _compare_sides(
    view: StoreView, spec: KernelJobSpec, output: Committed | None, stores: JobStores, question: Question
) -> StoreView:
    found: dict[str, Committed | None] = {}
    for field, uri in spec.inputs.items():
        try:
            if can_read(spec, uri) and (open_store := stores.of_job()):
                found[field] = Committed.find(open_store(uri))
        except OutputError as error:  # A damaged input is no conflict of this job's own output.
            raise InputError(f"{field}: {error}") from None
    sees_all = found.keys() == spec.inputs.keys()
    view = replace(
        view,
        absent_inputs=tuple(field for field, side in found.items() if not side),
        inputs_seen=_short([side and side.digest for side in found.values()]) if sees_all else None,
    )
    if not output:
        return view

    def matches() -> bool:
        check_same_sides(output, {field: side for field, side in found.items() if side})
        return sees_all

    return replace(view, inputs_match=_stands(view, spec, output, question.settled, matches))


def _compare_files(
    view: StoreView, spec: JobSpec, output: Committed | None, stores: JobStores, question: Question
) -> StoreView:
    open_store, open_input = stores.of_job(), stores.of_input() or stores.of_job()
    sees_fit = not spec.preprocess.source or can_read(spec, spec.preprocess.source)
    fit = fitted_source(spec, open_store) if open_store and sees_fit else None
    listing: Listing | None = None
    gone: NoInputError | None = None
    files_seen: str | None = None
    if open_input and spec.input.uri.startswith(S3):
        try:
            listing = list_wanted(spec.input, open_input).require_files(spec.input)
            files_seen = _short(listing.found)
        except NoInputError as error:
            gone, files_seen = error, "none"
        except TooMuchError:
            # Only a schedule comes back often enough to repay a pass over so many names.
            with contextlib.suppress(TooMuchError, DeniedError):
                if spec.schedule and question.stage == "check":
                    files_seen = open_input(split_glob(canonical_uri(spec.input.uri))[0]).digest_of_listing()
    if files_seen and sees_fit and (circuit := _circuit_version(spec, stores)) is not None:
        view = replace(
            view, inputs_seen=_short([files_seen, fit and fit.manifest.preprocess_digest, circuit])
        )

    def matches() -> bool:
        assert output
        check_same_fit(output, fit)
        # A circuit's file may have changed, and the operator never reads it.
        if not sees_fit or spec.encoding.qasm_uri:
            return False
        # Raw data is often left to expire once it has been encoded.
        return _holds(output, listing, spec.output.mode) if listing else bool(gone)

    if output:
        return replace(view, inputs_match=_stands(view, spec, output, question.settled, matches))
    if gone:
        raise gone
    return view


def _holds(output: Committed, listing: Listing, mode: str) -> bool:
    if listing.ruled_out and listing.digest != output.manifest.inputs_digest:
        return False  # The files may have a column of a key's name, which only the driver can see.
    if mode != "append" and not output.manifest.input_lists:
        output.check_inputs(listing)
        return True
    # In the mode create, a new file is a conflict only if it has rows, which is for the driver to find out.
    return mode != "replace" and not new_files(output, listing)


def _stands(
    view: StoreView, spec: AnySpec, output: Committed, settled: str | None, matches: Callable[[], bool]
) -> bool:
    is_settled = settled is not None and settled == settled_digest(view.inputs_seen, output.digest)
    try:
        # For an append, `matches` may read a long list of the files that the output holds.
        is_current = (is_settled and spec.output.mode == "append") or matches() or is_settled
    except TooMuchError:
        is_current = is_settled
    except OutputError:
        if spec.output.mode != "replace":
            raise
        return False
    try:
        if noted_repair(output):
            return False
    except TooMuchError:  # There is a note, and only the driver can tell if it still counts.
        return False
    # An append never lists the output. A replace that may be needed would cure whatever is missing.
    if spec.output.mode == "append" or (spec.output.mode == "replace" and not is_current):
        return is_current
    try:
        output.check_present()
    except TooMuchError:
        return is_settled
    return is_current


def _circuit_version(spec: JobSpec, stores: JobStores) -> str | None:
    """Return the version of the circuit's file, "" if the job names no file, or None if it is not known.

    Only a scheduled job's file is looked up, so that the job need not start pods to compare it.
    """
    if not (uri := spec.encoding.qasm_uri):
        return ""
    if not (spec.schedule and can_read(spec, uri) and (open_store := stores.of_job())):
        return None
    folder, _, name = canonical_uri(uri).rpartition("/")
    with contextlib.suppress(DeniedError):
        return entry.version if (entry := open_store(folder).stat(name)) else "gone"
    return None


def _short(value: object) -> str:
    return digest_of(value)[:32]
