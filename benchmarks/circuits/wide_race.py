"""`qdp.measure` against the peers on circuits that are too wide for a state vector."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

import qdp
from benchmarks.circuits import race, wide
from benchmarks.circuits.chain_peers import CHAIN_PEERS
from benchmarks.circuits.expectations import OBSERVABLES, way_of
from benchmarks.measure import require_same_values

#: The rows that we are timed on, when we choose the way and when we are told to use matrix product states.
ROWS, CHAIN_ROWS = 4096, 512
#: The bonds of a shallow circuit are small in any case, so this drops next to nothing.
SHALLOW_CUTOFF = 1e-14
#: Merged matrices are in single precision, so values may differ by this much.
ROUNDING = 1e-5
#: How near to our values those of a looser truncation must be.
AGREEMENT = 1e-6
#: From the loosest to the tightest.
CUTOFFS = [digit * 10.0**-power for power in range(8, 17) for digit in (3, 1)]
#: Aer's default, and the cutoff of the published run.
USUAL_CUTOFF = 1e-16


@dataclass
class Result(race.Times):
    #: Microseconds a row with `simulator="mps"`.
    as_chain: float
    way: str


class Truncated(NamedTuple):
    label: str
    cutoff: float
    #: The most by which a value differs from ours at the default tolerance.
    difference: float
    seconds: float


def _ours(circuit, x, simulator):
    options = {"simulator": simulator, "return_truncation": True, **circuit.options}
    return qdp.measure(x, circuit.method, OBSERVABLES, **options)[0]


def shallow(name: str, rounds: int) -> Result:
    circuit = wide.SHALLOW[name](wide.QUBITS)
    x = circuit.rows(ROWS)
    works = {("ours", ""): partial(_ours, circuit, x, "auto")}
    works["our chain", ""] = partial(_ours, circuit, x[:CHAIN_ROWS], "mps")
    for peer, ways in CHAIN_PEERS.items():
        works |= {(peer, label): partial(way, SHALLOW_CUTOFF) for label, way in ways(circuit, x)}

    ours, rows = works["ours", ""](), {}
    for (who, label), work in works.items():
        rows[who, label] = len(values := work())
        require_same_values(values, ours[: len(values)], ROUNDING, f"We and {who} ({label}), on {name},")
    times = race.least_times(works, rows, rounds)
    ours, as_chain = times.pop("ours"), times.pop("our chain")
    return Result(ours, times, as_chain, way_of(circuit.method, x, **circuit.options))


def _loosest(way: Callable[[float], np.ndarray], settings: list[float], expected, who: str):
    """The first setting at which the way agrees with us, and how far from us it then is."""
    for setting in settings:
        if (difference := np.abs((values := way(setting)) - expected).max()) < AGREEMENT:
            break
    require_same_values(values, expected, AGREEMENT, f"We and {who}, on the hard circuit,")
    return setting, difference


def hard(rounds: int) -> tuple[float, float, dict[str, list[Truncated]]]:
    """Our seconds for a row by default, and for a row of the full range. Then each peer's fastest way, twice."""
    circuit = wide.hard(wide.QUBITS)
    x, full_range = circuit.rows(1), replace(circuit, limits=(0, 2)).rows(1)
    ours, peers = _ours(circuit, x, "auto"), {}
    for peer, ways_of in CHAIN_PEERS.items():
        usual, loosest = [], []
        for label, way in ways_of(circuit, x):
            who = f"{peer} ({label})"
            cutoff, difference = _loosest(way, CUTOFFS, ours, who)
            loosest.append(Truncated(label, cutoff, difference, _least(partial(way, cutoff), rounds)))
            start = time.process_time()
            usual.append(
                Truncated(label, *_loosest(way, [USUAL_CUTOFF], ours, who), time.process_time() - start)
            )
        peers[peer] = [min(found, key=lambda one: one.seconds) for found in (usual, loosest)]
    return *(_least(partial(_ours, circuit, rows, "auto"), rounds) for rows in (x, full_range)), peers


def _least(work: Callable[[], object], rounds: int) -> float:
    return min(race.cpu_seconds(work) for _ in range(rounds))
