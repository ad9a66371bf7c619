"""`qdp.kernel`: checks its arguments, and has the matrix computed in this process or by a job."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.api.arguments import encoding_fields
from qdp.api.gram import here, operands, targets
from qdp.api.gram.plot import Plot, plot_file
from qdp.api.measurements import parse_measure
from qdp.calls import check_callback, explains_signature
from qdp.devices import device_named
from qdp.errors import SpecError, printable, suggest
from qdp.maps import Circuit
from qdp.spec.encoding import Encoding, plain
from qdp.spec.kernel import Kernel
from qdp.spec.measure import Measure, Simulator
from qdp.spec.uri import S3
from qdp.tasks.kernel.sides import Side, check_sides
from qdp.tasks.kernel.spread import Spread


@explains_signature
def kernel(
    a: Any,
    b: Any = None,
    *,
    encoding: str | Circuit | Mapping[str, Any] | None = None,
    observables: str | Iterable[str] | None = None,
    type: str | None = None,
    gamma: float | None = None,
    shots: int | None = None,
    seed: int = 0,
    precision: str = "double",
    psd: bool = False,
    simulator: str | Mapping[str, Any] | None = None,
    output: str | os.PathLike[str] | None = None,
    device: str = "auto",
    plot: str | os.PathLike[str] | bool | None = None,
    label: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    ray: str | None = None,
    workers: int | None = None,
    mode: str | None = None,
    **options: Any,
) -> NDArray[np.float64]:
    """The kernel matrix of `a` and `b` in float64, or without `b`, the matrix of `a` with itself.

    Each side is a Dataset, the place of an output, or an array of states. With `encoding`, which is a name
    with its `options`, a Circuit or a job's mapping, both sides are arrays of features. For
    `SVC(kernel="precomputed")`, fit on `kernel(train)` and predict on `kernel(test, train)`.

    The kernel is the fidelity |<a_i|b_j>|^2, which `shots` estimates. `psd` then projects the matrix to the
    nearest positive semidefinite one. With `gamma`, `observables` or `type="gaussian"`, the kernel is
    exp(-gamma |a_i - b_j|^2) of measurements, and any `shots` are used in measuring the features.

    With `output`, the matrix is written to that .npy file and returned as a memory map. If `output` is on S3,
    or `ray` is given, the matrix is made by a job that can resume, and `mode` is that job's `output.mode`.
    Any output but a local .npy file is then returned as `qdp.open` gives it.

    `plot` is the path of a picture to draw, whose rows are ordered by the kept column `label`. `on_progress`
    is called with the number of values that are done and the total number.
    """
    _check_names(options, encoding)
    if isinstance(b, Circuit):
        raise SpecError("b: this is a circuit, and not a second set of rows. Pass it as encoding=.")
    type = type or ("fidelity" if gamma is None and observables is None else "gaussian")
    measured = None
    if type == "gaussian" and encoding is not None:
        measured = parse_measure(("X", "Y", "Z") if observables is None else observables, None, shots, seed)
        shots = None
    elif observables is not None:
        raise SpecError(
            "observables: they are for a gaussian kernel of features, and need encoding= as well."
        )
    fields = {"type": type, "gamma": plain(gamma), "shots": shots, "seed": seed, "precision": precision}
    wanted, place = Kernel.parse(fields), device_named(device)
    how = {"type": simulator} if isinstance(simulator, str) else simulator
    settings = None if how is None else Simulator.parse(how, at="simulator", snake_case=True)
    output = None if output is None else targets.path_text(output, "output")
    is_job, picture_path = ray is not None or (output or "").startswith(S3), plot_file(plot, output, label)
    path = None if is_job or output is None else targets.local_file(output, "output")
    if workers is not None and not is_job:
        raise SpecError(
            "workers: without Ray or an output on S3, one process uses all the cores. Leave it out."
        )
    if mode not in (None, "replace") and not is_job:
        raise SpecError(
            "mode: without ray= or an output on S3, the output is a file that is always replaced."
        )
    check_callback("on_progress", on_progress, "done", "total")

    sides = _sides(
        {"a": a} if b is None or b is a else {"a": a, "b": b},
        wanted,
        encoding,
        measured,
        settings,
        options,
    )
    for side in sides:
        if path and side and side.dataset is not None:
            targets.check_spares(path, side.name)
    if psd and sides[1]:
        raise SpecError("psd: only the matrix of one side with itself can be projected.")
    if psd and is_job:
        raise SpecError(
            "psd: a job never holds its whole matrix. Call qdp.nearest_psd on the matrix that it gives."
        )
    picture = Plot(picture_path, *sides, label) if picture_path else None
    show = on_progress or (lambda done, total: None)
    matrix: NDArray[np.float64]
    if is_job:
        from qdp.api.gram import as_job

        matrix = as_job.compute(
            wanted, settings, sides, output, mode, show, ray=ray, workers=workers, device=device
        )
    else:
        matrix = here.compute(
            wanted, settings or (sides[1] or sides[0]).simulator, sides, place, path, psd, show
        )
    spread = Spread(matrix, wanted, sides[0] if sides[0].feature_map else sides[1] or sides[0], not sides[1])
    spread.warn()
    if picture:
        picture.draw(matrix, spread)
    return matrix


def _check_names(options: Mapping[str, Any], encoding: Any) -> None:
    """Refuse a keyword that is no option of the encoding, or that comes without an encoding.

    An unknown keyword may be a misspelling of one of `kernel`'s own, or of an option of the encoding.
    """
    of_encoding = [name for name in Encoding.model_fields if name != "method"]
    aliases = {field.alias for field in Encoding.model_fields.values()}
    for name in options:
        if name not in of_encoding and name not in aliases:
            ours = list(inspect.signature(kernel).parameters)[2:-1]
            known = ours + (of_encoding if encoding is not None else [])
            raise SpecError(printable(f"{name}: qdp.kernel has no such option. {suggest(name, known)}"))
        if encoding is None or name == "method":
            raise SpecError(f"{name}: to compare features, name their feature map with encoding=.")


def _sides(
    given: dict[str, Any],
    wanted: Kernel,
    encoding: Any,
    measured: Measure | None,
    simulator: Simulator | None,
    options: Mapping[str, Any],
) -> tuple[Side, Side | None]:
    if encoding is None:
        first, *others = (operands.stored_or_given(name, x, wanted) for name, x in given.items())
    else:
        fields = encoding_fields(encoding, options, argument="encoding")
        first, *others = operands.from_features(given, fields, measured, simulator or Simulator())
    check_sides(wanted, first, second := next(iter(others), None))
    digests = [side.dataset.output.digest for side in (first, *others) if side.dataset is not None]
    return first, None if len(digests) == 2 and digests[0] == digests[1] else second
