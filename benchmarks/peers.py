"""`qdp.encode` against the fastest peer at its best batch size, all on one thread."""

import math
import os
import time
from functools import partial

# Before any of the libraries is loaded.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1"))

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import qdp
from benchmarks import report
from benchmarks.kernels import OUTPUT_BYTES, QUBITS, features
from benchmarks.measure import by_turns, seconds
from benchmarks.rivals import RIVALS

GOALS = {"amplitude": 1, "basis": 1, "angle": 80, "iqp": 40}
GOALS |= dict.fromkeys(("qiskit-z", "qiskit-zz", "pennylane-angle", "pennylane-iqp"), 40)
#: A peer this many times slower than another at 16 qubits is spared the minutes that it would take at 20.
HOPELESS = 5
TURN_SECONDS = 0.05


def best_batch(encode, x, expected):
    """The most states a second, and at what size. The batch grows eightfold while that helps or costs little."""
    np.testing.assert_allclose(np.asarray(encode(x[:1])).ravel(), expected, atol=1e-4)
    best = 0, 0
    for size in sorted({min(8**n, len(x)) for n in range(6)}):
        started, times = time.perf_counter(), []
        while len(times) < 9 and time.perf_counter() - started < 0.25:
            times.append(seconds(partial(encode, x[:size])))
        rate, before = size / np.median(times), best[0]
        best = max(best, (rate, size))
        if rate < 1.15 * before and min(times) > 0.05:
            break
        if size == 1 and min(times) > 0.2 and encode.__qualname__.partition(".")[0] != "mahout":
            break  # A simulator that takes this long for one state has no overhead left to spread.
    return best


def duel(ours, rows, encode, batch, rate):
    """Our states a second and a peer's. Its turn lasts long enough for its batch to be in the cache."""
    calls = math.ceil(TURN_SECONDS * rate / len(batch))

    def theirs():
        for _ in range(calls):
            encode(batch)

    times = by_turns({"ours": ours, "theirs": theirs}, 15 if calls > 1 else 5)
    return rows / times["ours"], calls * len(batch) / times["theirs"]


def measure(method, buffer):
    """For each number of qubits: our states a second, the fastest peer's, and its name."""
    rivals = RIVALS
    for qubits in QUBITS:
        out = buffer.reshape(-1, 1 << qubits)
        x = features(method, len(out), qubits)
        (ours := partial(qdp.encode, x, method, qubits, out=out))()
        ways = {name: way for name, rival in rivals.items() if (way := rival(method, qubits))}
        found = {name: best_batch(way, x, out[0]) for name, way in ways.items()}
        print(method, qubits, {name: (report.figure(rate), size) for name, (rate, size) in found.items()})
        most, size = found[fastest := max(found, key=found.get)]
        if qubits == 16:
            rivals = {name: RIVALS[name] for name, (rate, _) in found.items() if rate * HOPELESS > most}
        yield *duel(ours, len(out), ways[fastest], x[:size], most), fastest


def draw(results):
    figure = Figure((10, 4), layout="constrained")
    places = np.arange(len(results))
    for n, axes in enumerate(figure.subplots(1, len(QUBITS), sharey=True)):
        ours, theirs = np.array([row[n][:2] for row in results.values()]).T
        axes.hlines(places, theirs, ours, color="lightgray", zorder=1)
        axes.scatter(theirs, places, color="dimgray", label="the fastest peer")
        axes.scatter(ours, places, color="tab:blue", label="qdp-encode")
        axes.set(xscale="log", title=f"{QUBITS[n]} qubits", xlabel="states a second, on one thread")
        axes.set_yticks(places, list(results))
        axes.set_ylim(len(results) - 0.5, -0.5)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(report.DOCS / "peers.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    buffer = np.ones(OUTPUT_BYTES // 8, np.complex64)
    results = {method: list(measure(method, buffer)) for method in GOALS}

    def cell(method, ours, theirs, peer):
        return report.at_least(ours / theirs, GOALS[method], f"{report.figure(ours / theirs)} ({peer})")

    rows = [[f"`{m}`", *(cell(m, *result) for result in row)] for m, row in results.items()]
    report.publish_table("peers", ["Method", *(f"{n} qubits" for n in QUBITS)], rows)
    if report.writing():
        draw(results)


if __name__ == "__main__":
    main()
