"""A kernel matrix that is computed in this process, with no job."""

import logging
from collections.abc import Callable

from qdp import machine
from qdp.api.gram import projection, targets
from qdp.devices import Device
from qdp.engines.threads import Threads
from qdp.format import describe
from qdp.format.tiles import Tile, bands_of, tiles_of
from qdp.results.pairs.base import Values
from qdp.spec.kernel import Kernel
from qdp.spec.measure import Simulator
from qdp.tasks.kernel import way
from qdp.tasks.kernel.blocks import Comparison
from qdp.tasks.kernel.sides import Side

log = logging.getLogger(__name__)

#: With bands of this many rows, a tile that goes to a file takes 32 MiB.
MOST_BAND_ROWS = 2048


def compute(
    kernel: Kernel,
    simulator: Simulator,
    sides: tuple[Side, Side | None],
    device: Device,
    path: str | None,
    psd: bool,
    on_progress: Callable[[int, int], None],
) -> Values:
    rows, columns = sides[0], sides[1] or sides[0]
    simulation, shape = way.choose(kernel, simulator, rows, columns), (rows.count, columns.count)
    if psd:
        projection.check_memory(rows.count)
    comparison = Comparison(kernel, simulator, simulation, sides, device, Threads(machine.usable_cores()))
    most = min(MOST_BAND_ROWS, way.band_rows(kernel, simulation))
    down, across = (bands_of(range(count), -(-count // most)) for count in shape)
    tiles, done, truncation = tiles_of(down, across if sides[1] else None), 0, 0.0

    def fill(tile: Tile, values: Values, mirror: Values | None) -> None:
        nonlocal done, truncation
        truncation, done = max(truncation, comparison.fill(tile, values, mirror)), done + tile.values
        on_progress(done, shape[0] * shape[1])

    if path and not psd:
        matrix = targets.to_file(targets.computed_pieces(tiles, fill), shape, path)
    else:
        matrix = targets.to_memory(tiles, fill, shape)
        matrix = projection.nearest_psd(matrix) if psd else matrix
        matrix = targets.to_file(targets.pieces_of(matrix), shape, path) if path else matrix
    if truncation:
        log.warning("Matrix product states were truncated.%s", describe.truncation(truncation))
    return matrix
