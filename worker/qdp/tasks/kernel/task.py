"""The kernel task: the rows of committed outputs become the tiles of a matrix."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial

from qdp.dataset import KernelMatrix
from qdp.document import digest_of
from qdp.errors import OutputError, QdpError, SpecError
from qdp.format import commit, describe
from qdp.format.change import Change
from qdp.format.committed import Committed
from qdp.format.plan import MAX_SHARDS, KernelPlan, Simulation
from qdp.format.sides import NotCommittedError, check_same_sides, committed_sides
from qdp.format.tiles import Axis, KernelInfo, Tile, TileReceipt, count_tiles
from qdp.runner.task import OutputTask, Work
from qdp.spec.kernel import KernelJobSpec
from qdp.spec.measure import Simulator
from qdp.spec.quantity import exact_size, parse_size
from qdp.storage import Connection, open_store
from qdp.storage.places import check_kernel_places
from qdp.tasks.kernel import way
from qdp.tasks.kernel.sides import Side, check_sides
from qdp.tasks.kernel.spread import Spread
from qdp.tasks.kernel.workspace import TilesConfig, TilesWorkspace, as_input, open_sides

log = logging.getLogger(__name__)

#: Raise this when a matrix's values change, so that no job resumes from tiles made the old way.
REVISION = 1
WAIT_SECONDS = 5.0
#: With bands of this many rows a tile is 512 MiB, and is still written in one request.
_MOST_BAND_ROWS = 8192
#: For a tile's deadline, this much time spent comparing counts as one byte of states.
_NANOSECONDS_A_BYTE = 32


class KernelTask(OutputTask[KernelPlan]):
    step = "compare"

    def __init__(
        self,
        spec: KernelJobSpec,
        connection: Connection | None = None,
        on_wait: Callable[[str | None], None] | None = None,
    ) -> None:
        """Given `on_wait`, the task waits for its inputs to be committed.

        `on_wait` is called with the reason for the wait, and with None once the wait is over.
        """
        check_kernel_places(spec)
        self.settings = self._spec = spec
        self._connection = connection or Connection.of(spec).overridden_by_environment()
        self.store, self._on_wait = open_store(spec.output.uri, self._connection), on_wait

    @cached_property
    def _inputs(self) -> dict[str, Committed]:
        """The outputs to compare, by field.

        They are read once, so that one snapshot of each serves the run.
        """
        notice = None
        while True:
            try:
                inputs = self._read_inputs()
                break
            except NotCommittedError as error:
                if not self._on_wait:
                    raise
                if notice != (notice := f"Waiting for its input. {error}"):
                    log.info("%s", notice)
                    self._on_wait(notice)
                time.sleep(WAIT_SECONDS)
        if self._on_wait and notice:
            self._on_wait(None)
        return inputs

    def _read_inputs(self) -> dict[str, Committed]:
        return committed_sides(self._spec, partial(open_store, connection=self._connection))

    @cached_property
    def _sides(self) -> tuple[Side, Side | None]:
        return open_sides(self._inputs)

    @property
    def _simulator(self) -> Simulator:
        return self._spec.simulator or (self._sides[1] or self._sides[0]).simulator

    def change_to(self, output: Committed) -> Change | None:
        for name in ("_inputs", "_sides"):
            vars(self).pop(name, None)
        output.check_kind(identity := self._spec.identity())
        try:
            output.check_identity(identity)
            # A committed matrix stays valid even if its inputs are gone.
            with contextlib.suppress(NotCommittedError):
                check_same_sides(output, self._read_inputs())
        except OutputError:
            if self._spec.output.mode != "replace":
                raise
            return Change("replace", output)
        return None

    def new_plan(self, change: Change) -> KernelPlan:
        if change.kind == "repair":
            assert change.base
            check_same_sides(change.base, self._inputs)
            return commit.plan_to_repair(change, KernelPlan)
        spec, (rows, columns) = self._spec, self._sides
        with as_input():
            check_sides(spec.kernel, rows, columns)
            simulation = way.choose(spec.kernel, self._simulator, rows, columns or rows)
        bands = _bands(spec, simulation, rows.count, columns.count if columns else None)
        axes = {
            field: Axis(
                uri=side.store.uri,
                digest=side.digest,
                snapshot=side.number,
                length=side.manifest.rows,
                bands=count,
            )
            for (field, side), count in zip(self._inputs.items(), bands, strict=False)
        }
        info = KernelInfo(**axes)
        digest = digest_of(
            [REVISION, spec.identity(), info.model_dump(), simulation.way, simulation.tolerance]
        )
        return KernelPlan(
            id=change.plan_id(digest[:32]),
            inputs_digest=digest_of([axis.digest for axis in axes.values()]),
            format_version=2,
            spec=spec.identity(),
            qubits=rows.qubits,
            dtype="float64",
            store="kernel",
            kernel=info,
            simulation=simulation,
        )

    def plan(self, change: Change) -> KernelPlan:
        plan = self.new_plan(change)
        log.info("Kernel: %s, from %s.", describe.kernel(plan.spec), describe.way(plan))
        log.info("Plan: %s; %s.", describe.tiles(plan.kernel), describe.cost(plan))
        return plan

    def worker_config(self, plan: KernelPlan) -> TilesConfig:
        return TilesConfig(self._spec, self._connection, plan, self._inputs, self._simulator)

    def shards(self, plan: KernelPlan) -> "_Tiles":
        return _Tiles(plan, way.pair_nanoseconds(self._spec.kernel, plan.simulation))

    def work(self, plan: KernelPlan) -> Work[TileReceipt]:
        return TilesWorkspace.write_tile

    def review(self, output: Committed) -> None:
        with contextlib.suppress(QdpError):  # It is only advice, and the matrix is committed.
            if "_sides" in vars(self):
                Spread(KernelMatrix(output), self._spec.kernel, self._sides[0], not self._sides[1]).warn()


class _Tiles:
    """A plan's tiles as shards.

    The scheduler gives a worker consecutive tiles, and in this order each tile shares a band with the one
    before.
    """

    def __init__(self, plan: KernelPlan, pair_nanoseconds: float) -> None:
        self._tiles = plan.kernel.tiles
        rows, columns, _ = self._tiles[-1]
        computing = len(rows) * len(columns) * max(16, pair_nanoseconds / _NANOSECONDS_A_BYTE)
        self.cost = int(computing) + (len(rows) + len(columns)) * plan.simulation.memory

    def __len__(self) -> int:
        return len(self._tiles)

    def __getitem__(self, number: int) -> tuple[int, Tile]:
        return number, self._tiles[number]

    def locality_of(self, number: int) -> None:
        return None

    def localities_near(self, labels: Mapping[str, str]) -> tuple[()]:
        return ()


def _bands(spec: KernelJobSpec, simulation: Simulation, rows: int, columns: int | None) -> tuple[int, int]:
    """Return the number of bands on each axis.

    Bands are wider than suits a worker only if there would otherwise be too many tiles.
    """
    most = min(_MOST_BAND_ROWS, max(1, math.isqrt(parse_size(spec.output.shard_size) // 8)))
    size = min(most, way.band_rows(spec.kernel, simulation))
    while count_tiles(-(-rows // size), columns and -(-columns // size)) > MAX_SHARDS:
        size += 1
        if size > _MOST_BAND_ROWS:
            raise SpecError(
                f"A matrix of {rows:,} by {columns or rows:,} needs more than {MAX_SHARDS:,} tiles, which is the "
                "limit. Divide the rows between jobs."
            )
    if size > most:
        raise SpecError(
            f"output.shardSize: the matrix would have more than {MAX_SHARDS:,} tiles, which is the limit. Raise it to "
            f"{exact_size(1 << (8 * size * size - 1).bit_length())}."
        )
    return -(-rows // size), -(-(columns or rows) // size)
