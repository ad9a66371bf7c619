"""Works out which rows a rank gets in an epoch, and in what order.

The order follows from the arguments alone, so ranks agree on it without talking to each other.

A full shuffle would make each row a request of its own. So blocks of consecutive rows are shuffled across the
whole output and dealt to the ranks, and then rows are shuffled within a window of over a hundred blocks.
"""

import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qdp.errors import SpecError

Remainder = Literal["pad", "drop"]

WINDOW_BLOCKS = 128
#: Blocks shrink, down to single rows, until the output has this many and each rank a window's worth.
_LEAST_BLOCKS = 512


@dataclass(frozen=True)
class Order:
    rows: int
    row_bytes: int
    batch_size: int
    rank: int = 0
    world_size: int = 1
    shuffle: bool = False
    seed: int = 0
    epoch: int = 0
    remainder: Remainder = "pad"
    drop_last: bool = False
    window_bytes: int = 64 << 20

    def __post_init__(self) -> None:
        for name, least in {
            "batch_size": 1,
            "world_size": 1,
            "rank": 0,
            "seed": 0,
            "epoch": 0,
            "window_bytes": 1,
        }.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
                raise SpecError(f"{name}: must be a whole number, {least} or more, got {value!r}.")
        if self.rank >= self.world_size:
            raise SpecError(f"rank: {self.rank} is out of range. Ranks are 0 to {self.world_size - 1}.")
        if self.remainder not in ("pad", "drop"):
            raise SpecError(f"remainder: {self.remainder!r} is not allowed. Choose from: pad, drop.")

    @property
    def share(self) -> int:
        """The rows that each rank is dealt."""
        return -(-self.rows // self.world_size) if self.remainder == "pad" else self.rows // self.world_size

    @property
    def batch_count(self) -> int:
        return self.share // self.batch_size if self.drop_last else -(-self.share // self.batch_size)

    @property
    def window_batches(self) -> int:
        return max(1, self.window_bytes // self.row_bytes // self.batch_size)

    def window(self, number: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Return a window's rows in order, and which of them are repeats that pad the rank."""
        size = self.window_batches * self.batch_size
        places = self.rank * self.share + np.arange(number * size, min((number + 1) * size, self.share))
        if self.shuffle:
            np.random.default_rng([self.seed, self.epoch, self.rank, number, 1]).shuffle(places)
        padding = places >= self.rows
        places %= self.rows
        return self._shuffled(places) if self.shuffle else places, padding

    def _shuffled(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        block, blocks, short_slot = self._blocks
        missing = -self.rows % block
        places = places + missing * (places >= (short_slot + 1) * block - missing)
        rows: NDArray[np.int64] = blocks[places // block] * block + places % block
        return rows

    @cached_property
    def _blocks(self) -> tuple[int, NDArray[np.int64], int]:
        """The size of a block, the shuffled order of the blocks, and the place of the last, short block in it."""
        least = max(_LEAST_BLOCKS, WINDOW_BLOCKS * self.world_size)
        block = max(1, min(self.window_bytes // WINDOW_BLOCKS // self.row_bytes, self.rows // least))
        blocks = np.random.default_rng([self.seed, self.epoch]).permutation(-(-self.rows // block))
        return block, blocks, int(blocks.argmax())
