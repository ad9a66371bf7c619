"""`qdp.measure` against our own states and against the peers, at sizes where a state vector is small."""

from dataclasses import dataclass
from functools import partial

import numpy as np

import qdp
from benchmarks.circuits import race
from benchmarks.circuits.families import instance
from benchmarks.circuits.peers import PEERS
from benchmarks.circuits.reducing import of_states
from benchmarks.measure import require_same_values
from qdp.maps import map_for_rows
from qdp.results.ways import Ways
from qdp.spec.encoding import Encoding
from qdp.spec.measure import Measure, Simulator

QUBITS, OBSERVABLES = (8, 12, 16), ["X", "Y", "Z"]
#: Values may differ by this much, since a peer may sum a whole state in single precision.
ROUNDING = 1e-4
#: A peer's states are still in the cache when NumPy reads them, if they have no more amplitudes than this.
PEER_AMPLITUDES = 1 << 17


@dataclass
class Result(race.Times):
    #: Microseconds a row for our states.
    states: float
    way: str


def way_of(method: str | qdp.Circuit, x: np.ndarray, **options: str) -> str:
    """The way that `qdp.measure` takes when it is left to choose."""
    source = Encoding.parse({"method": method, **options}) if isinstance(method, str) else method
    ways = Ways(
        map_for_rows(source, x.shape[1], states=False),
        x.shape[1],
        Measure.parse({"observables": OBSERVABLES}),
    )
    return ways.choose(Simulator(), "float32", lambda: x).way


def _reduced(states):
    return of_states(states())


def measure(name: str, qubits: int, peers: list[str], rounds: int) -> Result:
    source = instance(name, qubits)
    circuit, (x, out) = qdp.Circuit.from_qasm(source.qasm()), race.batch(source, qubits)
    works = {("ours", ""): partial(qdp.measure, x, circuit, OBSERVABLES)}
    few = x[: max(1, PEER_AMPLITUDES >> qubits)]
    for peer in peers:
        works |= {
            (peer, f"{label}, its own calls"): way for label, way in PEERS[peer](source, few, paulis=True)
        }
        works |= {
            (peer, f"{label}, NumPy"): partial(_reduced, way) for label, way in PEERS[peer](source, few)
        }

    ours, rows = works["ours", ""](), {}
    for (who, label), work in works.items():
        rows[who, label] = len(values := work())
        pair = f"We and {who} ({label}), on {name} at {qubits} qubits,"
        require_same_values(values, ours[: len(values)], ROUNDING, pair)

    works["states", ""] = partial(qdp.encode, x, circuit, out=out)
    rows["states", ""] = len(works["states", ""]())
    times = race.least_times(works, rows, rounds)
    ours, states = times.pop("ours"), times.pop("states")
    return Result(ours, times, states, way_of(circuit, x))
