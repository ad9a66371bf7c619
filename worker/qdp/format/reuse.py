"""What a job takes from the output that its `preprocess.from` names."""

from collections.abc import Callable

from qdp.errors import InputError, OutputError, printable
from qdp.format.committed import OR_REPLACE, Committed
from qdp.spec.job import JobSpec
from qdp.storage.base import Store


def fitted_source(spec: JobSpec, open_store: Callable[[str], Store]) -> Committed | None:
    """The output that `preprocess.from` names, or None if the job names none.

    That output is an input of this job, so whatever is wrong with it is an InputError.
    """
    if not spec.preprocess.source:
        return None
    try:
        source = Committed.require(open_store(spec.preprocess.source))
    except OutputError as error:
        raise InputError(f"preprocess.from: {error}") from None
    if not source.manifest.preprocess_digest:
        raise InputError(
            f"preprocess.from: {printable(source.store.uri)} was made with no preprocessing, so there is "
            "nothing to reuse. Leave preprocess out."
        )
    return source


def check_same_fit(output: Committed, source: Committed | None) -> None:
    if source and source.manifest.preprocess_digest != output.manifest.preprocess_digest:
        raise OutputError(
            printable(
                f"{output.store.uri} was made with other fitted values than {source.store.uri} now holds. "
            )
            + f"Choose another output, {OR_REPLACE}"
        )
