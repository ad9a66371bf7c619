"""Where a circuit's time goes on one thread, and how near its sweeps come to the core's own arithmetic."""

from dataclasses import dataclass
from functools import partial

import numpy as np

import qdp
from benchmarks.circuits.families import instance
from benchmarks.circuits.race import batch, cpu_seconds
from qdp.circuits import stages as at

#: Additions and multiply-adds of real numbers for each amplitude, in a block that mixes pairs and in a diagonal one.
MIXING, DIAGONAL = 7, 4


@dataclass
class Profile:
    stages: int
    #: How often blocks go over the whole state. A block with one control counts as half.
    sweeps: float
    #: Microseconds a row: the whole call, the call with its blocks left out, and the blocks' arithmetic at the
    #: rate of a large matrix product.
    whole: float
    rest: float
    arithmetic: float


def least_seconds(work, rounds):
    return min(cpu_seconds(work) for _ in range(rounds + 1))


def multiply_adds_a_second(rounds):
    square = np.ones((2048, 2048), np.float32)
    return len(square) ** 3 / least_seconds(lambda: square @ square, rounds)


def measure(name: str, qubits: int, rate: float, rounds: int) -> Profile:
    source = instance(name, qubits)
    x, out = batch(source, qubits)
    circuit = qdp.Circuit.from_qasm(source.qasm())
    work = partial(qdp.encode, x, circuit, out=out)
    whole = least_seconds(work, rounds)

    derived = circuit.recipe.program.derived
    [(_, (stages, blocks, *_))] = derived.values()
    shares = 0.5 ** np.bitwise_count(blocks[:, at.CONTROLS])
    operations = shares @ np.where(blocks[:, at.FLIP], MIXING, DIAGONAL) * (1 << qubits)
    # The engine keeps these tables, so the next calls do everything but apply the blocks.
    stages[:, at.END_BLOCK] = stages[:, at.FIRST_BLOCK]
    rest = least_seconds(work, rounds)
    derived.clear()
    return Profile(
        len(stages), shares.sum(), whole / len(x) * 1e6, rest / len(x) * 1e6, operations / rate * 1e6
    )
