"""The outputs that a kernel job reads, and whether a committed matrix was made from them."""

from collections.abc import Callable, Mapping

from qdp.errors import InputError, OutputError, printable
from qdp.format.committed import OR_REPLACE, Committed
from qdp.spec.kernel import KernelFields
from qdp.storage.base import Store


class NotCommittedError(InputError):
    """An input of a kernel job has no manifest. Its own job may be yet to run."""


def committed_sides(spec: KernelFields, open_store: Callable[[str], Store]) -> dict[str, Committed]:
    """The outputs that a kernel job reads, by the field that names each.

    They are this job's input, so whatever is wrong with them is an InputError.
    """
    sides = {}
    for field, uri in spec.inputs.items():
        try:
            output = Committed.find(store := open_store(uri))
        except OutputError as error:
            raise InputError(f"{field}: {error}") from None
        if not output:
            raise NotCommittedError(
                f"{field}: no output is committed at {printable(store.uri)}. It must be the output of an "
                "encode job, and that job must finish first."
            )
        sides[field] = output
    return sides


def check_same_sides(output: Committed, sides: Mapping[str, Committed]) -> None:
    """Refuse a matrix whose inputs have changed since it was made. `output` must have the job's identity."""
    assert output.manifest.kernel
    for field, side in sides.items():
        if getattr(output.manifest.kernel, field).digest != side.digest:
            raise OutputError(
                printable(f"{side.store.uri} has changed since {output.store.uri} was made from it. ")
                + f"Choose another output, {OR_REPLACE}"
            )
