"""A kernel matrix that is computed by a job, because it goes to S3 or is shared among Ray's workers."""

import shutil
from collections.abc import Callable
from typing import Any

from qdp import dataset
from qdp.api.gram import targets
from qdp.api.jobs import run
from qdp.errors import SpecError
from qdp.format.reports import Progress
from qdp.spec.kernel import Kernel, KernelJobSpec
from qdp.spec.measure import Simulator
from qdp.spec.uri import S3
from qdp.tasks.kernel.sides import Side


def compute(
    kernel: Kernel,
    simulator: Simulator | None,
    sides: tuple[Side, Side | None],
    output: str | None,
    mode: str | None,
    on_progress: Callable[[int, int], None],
    **how: Any,
) -> Any:
    """Run a kernel job, and return its matrix.

    A local `output` that ends in .npy becomes that one file. The job's tiles lie in a folder beside it until
    the file is whole.
    """
    if not output:
        raise SpecError(
            "output: on Ray the matrix needs one, such as K.npy, a new folder or s3://bucket/prefix."
        )
    for side in filter(None, sides):
        if side.dataset is None:
            raise SpecError(
                f"{side.name}: a matrix on Ray or on S3 is made from the outputs of encode jobs, and this is an "
                "array. Store its rows with qdp.run first."
            )
    is_file = output.endswith(".npy") and not output.startswith(S3)
    folder = f"{targets.local_file(output, 'output')}.tiles" if is_file else output
    fields = {
        "rows": sides[0].name,
        "columns": sides[1] and sides[1].name,
        "output": {"uri": folder, "mode": mode},
    }
    spec = KernelJobSpec.parse(fields | {"kernel": kernel, "simulator": simulator})
    width = (sides[1] or sides[0]).count

    def show(progress: Progress) -> None:
        on_progress(progress.rows * width, progress.total_rows * width)

    run(spec, on_progress=show, **how)
    stored = dataset.open(folder)
    if not is_file:
        return stored
    matrix = targets.to_file(targets.pieces_of(stored), stored.shape, folder.removesuffix(".tiles"))
    # The folder is safe to delete, since a job commits only to a folder that holds nothing but its own files.
    shutil.rmtree(folder)
    return matrix
