"""`qdp.encode` against the peers, on one thread that is pinned to one core."""

import gc
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

import qdp
from benchmarks import report
from benchmarks.circuits.families import instance
from benchmarks.circuits.peers import PEERS
from benchmarks.measure import require_same, seconds

OUTPUT_BYTES, MOST_ROWS = 32 << 20, 1 << 16
#: From this size, a peer that is this many times behind the best, and losing ground, is left out of larger sizes.
HOPELESS_QUBITS, HOPELESS = 12, 4

cpu_seconds = partial(seconds, clock=time.process_time)


@dataclass
class Times:
    #: Microseconds a row.
    ours: float
    peers: dict[str, float]

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.get)

    def speed(self, goal: float | None) -> report.Judged | str:
        """How many times as fast we are as the fastest peer, with that peer's name."""
        ratio = self.peers[self.best_peer] / self.ours
        return report.at_least(ratio, goal, f"{report.figure(ratio)} ({self.best_peer})")


@dataclass
class Result(Times):
    compile_seconds: float


def use_one_core() -> None:
    """For a new process, before it loads a peer. JAX has no setting for its threads, so each thread is pinned."""
    core = max(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})
    # XLA keeps to 256-bit vectors unless it is told otherwise.
    os.environ["XLA_FLAGS"] = "--xla_cpu_prefer_vector_width=512"


def compile_seconds(name: str, qubits: int, row: np.ndarray) -> float:
    """What the first call with new weights takes beyond a later call, from the OpenQASM text on."""

    def encode(text):
        qdp.encode(row, qdp.Circuit.from_qasm(text))

    texts = [instance(name, qubits, seed).qasm() for seed in (1, 2, 3)]
    first, later = np.min([[cpu_seconds(partial(encode, text)) for _ in range(2)] for text in texts], axis=0)
    return first - later


def batch(source, qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """The features that we are timed on, and the output that we fill."""
    x = source.rows(max(1, min(MOST_ROWS, OUTPUT_BYTES // 8 >> qubits)))
    return x, np.full((len(x), 1 << qubits), np.nan, np.complex64)


def least_times(
    works: Mapping[tuple[str, str], Callable], rows: Mapping[tuple[str, str], int], rounds: int
) -> dict[str, float]:
    """Each simulator's microseconds a row, in its fastest way. The keys name the simulator and the way."""
    times = {who: np.inf for who, _ in works}
    gc.disable()
    for _ in range(rounds):
        for (who, label), work in works.items():
            times[who] = min(times[who], cpu_seconds(work) / rows[who, label] * 1e6)
    gc.enable()
    return times


def measure(name: str, qubits: int, peers: list[str], rounds: int) -> Result:
    source = instance(name, qubits)
    x, out = batch(source, qubits)
    works = {("ours", ""): partial(qdp.encode, x, qdp.Circuit.from_qasm(source.qasm()), out=out)}
    works |= {(peer, label): way for peer in peers for label, way in PEERS[peer](source, x)}

    rows = {}
    for (who, label), work in works.items():
        rows[who, label] = len(states := work())
        if who != "ours":
            require_same(states, out[: len(states)], f"We and {who} ({label}), on {name} at {qubits} qubits,")

    times = least_times(works, rows, rounds)
    return Result(times.pop("ours"), times, compile_seconds(name, qubits, x[0]))


def race(
    measure_at: Callable[[int, list[str]], Times], sizes: list[int], peers: list[str]
) -> Iterator[tuple[int, Times]]:
    """One circuit's results, from the smallest size to the largest."""
    before: dict[str, float] = {}
    for qubits in sorted(sizes):
        result = measure_at(qubits, peers)
        yield qubits, result
        behind = {peer: taken / result.peers[result.best_peer] for peer, taken in result.peers.items()}
        if qubits >= HOPELESS_QUBITS:
            peers = [peer for peer in peers if behind[peer] <= max(HOPELESS, before.get(peer, np.inf))]
        before = behind
