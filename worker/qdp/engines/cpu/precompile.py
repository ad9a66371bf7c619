"""`python -m qdp.engines.cpu.precompile` fills Numba's cache with every kernel that a job may call."""

import itertools

import numpy as np

from qdp.circuits.chain import chain_for_fidelities
from qdp.circuits.gates import GateSequence
from qdp.circuits.readout import Readout
from qdp.engines.cpu import CpuEngine
from qdp.engines.cpu.matrices import settle, square_overlaps
from qdp.engines.cpu.shots import draw, draw_fidelities
from qdp.engines.mps import fidelities, groups
from qdp.engines.mps.sites import sites_of
from qdp.engines.threads import THIS_THREAD
from qdp.maps import feature_map
from qdp.maps.circuit import Circuit
from qdp.maps.recipes import WholeState
from qdp.spec.encoding import Encoding
from qdp.spec.methods import ITEM_SIZE, METHODS


def main() -> None:
    # Small states, large ones, and one large row that several threads share, each take their own path.
    for threads, qubits, rows in ((1, 1, 9), (1, 4, 9), (1, 10, 2), (2, 21, 1)):
        engine = CpuEngine(threads)
        for name, source, dtype, writable in itertools.product(
            METHODS, ("f4", "f8"), ITEM_SIZE, (True, False)
        ):
            x = np.ones(
                (rows, next(w for w in itertools.count(qubits) if METHODS[name].fits(w, qubits))), source
            )
            x.flags.writeable = writable  # Arrow's buffers are read-only, and to Numba that is another type.
            for options in ({}, METHODS[name].real_with or {}):
                made = feature_map(Encoding.parse({"method": name, **options}), qubits)
                if made.is_real or dtype.startswith("complex"):
                    engine.encode(x, made.recipe, np.empty((rows, 1 << qubits), dtype))
    # One kernel for each precision runs every circuit.
    for dtype in ("complex64", "complex128"):
        engine.encode(np.ones((1, 0)), Circuit(GateSequence(1, 0, [])).recipe, np.empty((1, 2), dtype))
    maps = Circuit(GateSequence(1, 0, [])), feature_map(Encoding.parse({"method": "angle"}), 1)
    readouts = Readout((((0, "X"),),)), Readout(marginal=(0,))
    for dtype, made, readout in itertools.product(("f4", "f8"), maps, readouts):
        values = np.empty((1, readout.width), dtype)
        engine.measure(np.ones((1, 1)), WholeState(made.recipe, 1, readout), values)
        draw(values, 1, 0, "", np.zeros(1, np.int64), bool(readout.marginal))
    draw_fidelities(tile := np.zeros((2, 3)), 1, 0, 0, 0, False)
    settle(tile, tile[:0], 0, 2, False)
    for dtype, out in itertools.product(("f4", "f8"), (tile, tile[:, :2])):
        square_overlaps(product := np.zeros(out.shape, dtype), product, product, out)
    # Two kernels make and compare all matrix product states with small bonds.
    chain = chain_for_fidelities(GateSequence(1, 0, []))
    if sites := sites_of(chain):
        states = groups.uncut(chain, sites, np.ones((2, 0)), THIS_THREAD)
        fidelities.fill(states, states, np.empty((2, 2)), THIS_THREAD)


if __name__ == "__main__":
    main()
