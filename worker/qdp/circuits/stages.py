"""Orders a program's blocks into stages, and lays them out as the tables that both engines walk.

A stage is one pass over a state. It takes a tile at a time into fast memory, and applies many blocks to it there.
A tile is all the amplitudes whose indices differ only in the stage's own qubits, which include every qubit that its
blocks flip. Qubits that nothing has flipped yet are dead: they are still 0, so half the work is skipped for each.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.fusion import MAX_KEYS, Block, Program, bits

#: The columns of `Tables.stages`. The tile's qubits and the dead ones are masks of an amplitude's index. A tile
#: whose number has a bit of SKIP holds only zeros, and is neither read nor written.
FIRST_BLOCK, END_BLOCK, FIRST_BRANCH, END_BRANCH, TILE, DEAD, SKIP = range(7)
#: The columns of `Tables.blocks`. Their masks are of a local index: the place in a tile, and above it the tile's
#: number. The coefficients for the value c of a block's keys are entry ENTRY + c of its stage.
FLIP, CONTROLS, WANTED, ENTRY, KEY_0, KEY_1, KEY_2 = range(7)
#: The columns of `Tables.branches`: the two entries that a branch fills, and its factors.
FIRST_ENTRY, SECOND_ENTRY, FIRST_FACTOR, END_FACTOR = range(4)


class Shape(NamedTuple):
    """The sizes of an engine's vectors and tiles, and its room for coefficients."""

    #: The number of low qubits that lie within a vector. They are never dead.
    lane_qubits: int
    #: The number of low qubits that every tile has, so that memory is read in long runs.
    low_qubits: int
    tile_qubits: int
    #: The most entries of coefficients that a stage may have.
    entries: int


class Tables(NamedTuple):
    stages: NDArray[np.int32]
    blocks: NDArray[np.int32]
    branches: NDArray[np.int32]
    #: For each factor, its angle, and the real and imaginary parts of its (3, 2, 2) terms.
    factor_angles: NDArray[np.int32]
    factor_terms: NDArray[np.float64]


class _Stage(NamedTuple):
    tile: int
    dead: int
    blocks: list[Block]


def lay_out(program: Program, shape: Shape) -> Tables:
    stages, blocks, branches, angles, terms = [], [], [], [], []  # type: ignore[var-annotated]
    everything = (1 << program.qubits) - 1
    for tile, dead, members in _stages(program, shape):
        for qubit in (*bits(everything & ~dead), *bits(dead)):
            tile |= (tile.bit_count() < shape.tile_qubits) << qubit
        places = {qubit: 1 << k for k, qubit in enumerate((*bits(tile), *bits(everything & ~tile)))}
        skip = _moved(dead & ~tile, places) >> shape.tile_qubits
        first_block, first_branch, entry = len(blocks), len(branches), 0
        for block in members:
            masks = [_moved(mask, places) for mask in (block.flip, block.controls, block.wanted)]
            keys = [places[qubit] for qubit in bits(block.keys)]
            blocks.append([*masks, entry, *keys, *[0] * (MAX_KEYS - len(keys))])
            for first, second, factors in block.branches:
                branches.append((entry + first, entry + second, len(angles), len(angles) + len(factors)))
                angles += [factor.angle for factor in factors]
                terms += [factor.terms for factor in factors]
            entry += 2 * len(block.branches)
        stages.append([first_block, len(blocks), first_branch, len(branches), tile, dead, skip])
    stages[-1][SKIP] = 0
    return Tables(
        np.array(stages, np.int32),
        np.array(blocks, np.int32).reshape(-1, KEY_2 + 1),
        np.array(branches, np.int32).reshape(-1, END_FACTOR + 1),
        np.array(angles, np.int32),
        np.array(terms, np.complex128).reshape(-1).view(np.float64),
    )


def _moved(mask: int, places: dict[int, int]) -> int:
    return sum(places[qubit] for qubit in bits(mask))


def _stages(program: Program, shape: Shape) -> Iterator[_Stage]:
    """Groups the blocks into stages, greedily.

    Of the blocks that may come next, it prefers one that adds no qubit to the tile, and then one that flips
    no dead qubit. A stage ends when the chosen block does not fit in it.
    """
    order, low = _Order(program.blocks), (1 << shape.low_qubits) - 1
    dead = (1 << program.qubits) - (1 << shape.lane_qubits)
    tile, entries, dead_before, members = low, 0, dead, []  # type: ignore[var-annotated]

    def rank(number: int) -> tuple[bool, bool, bool, int]:
        flip = program.blocks[number].flip
        return (tile | flip).bit_count() > shape.tile_qubits, bool(flip & ~tile), bool(flip & dead), number

    while order.diagonal or order.flipping:
        number = order.diagonal[-1] if order.diagonal else min(order.flipping, key=rank)
        block = program.blocks[number]
        if rank(number)[0] or entries + 2 * len(block.branches) > shape.entries:
            yield _Stage(tile, dead_before, members)
            tile, entries, dead_before, members = low, 0, dead, []
            continue
        order.take(number)
        if not block.wanted & dead:
            dead &= ~block.flip
            tile, entries = tile | block.flip, entries + 2 * len(block.branches)
            members.append(block._replace(controls=block.controls | dead))
    yield _Stage(tile, dead_before, members)


class _Order:
    """Tracks which blocks are ready, because every block that must come before them has been taken.

    At most one ready block for each qubit is `flipping`, but any number may be `diagonal`.
    """

    def __init__(self, blocks: list[Block]) -> None:
        self._blocks = blocks
        self.diagonal: list[int] = []
        self.flipping: list[int] = []
        self._waits: list[int] = []
        self._followers: list[list[int]] = [[] for _ in blocks]
        last_flip: dict[int, int] = {}
        readers: dict[int, list[int]] = defaultdict(list)
        for number, block in enumerate(blocks):
            touched = list(bits(block.keys | block.controls))
            before = {last_flip[qubit] for qubit in touched if qubit in last_flip}
            for qubit in touched:
                if block.flip >> qubit & 1:
                    before.update(readers.pop(qubit, ()))
                    last_flip[qubit] = number
                else:
                    readers[qubit].append(number)
            for other in before:
                self._followers[other].append(number)
            self._waits.append(len(before))
            self._offer(number)

    def take(self, number: int) -> None:
        """Takes a ready block, which may make others ready. Of `diagonal`, only the last may be taken."""
        if self._blocks[number].flip:
            self.flipping.remove(number)
        else:
            self.diagonal.pop()
        for follower in self._followers[number]:
            self._waits[follower] -= 1
            self._offer(follower)

    def _offer(self, number: int) -> None:
        if not self._waits[number]:
            (self.flipping if self._blocks[number].flip else self.diagonal).append(number)
