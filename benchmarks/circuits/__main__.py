"""Times the states and the measurements of circuits against other simulators, and two threads against one.

With no arguments, or with --write, it rewrites its tables in the docs. It fails if any two simulators' results differ,
but not for a missed goal. It needs Linux.
"""

import argparse
import os
import platform
import sys
from functools import partial
from importlib.metadata import version

# Before any of the libraries is loaded.
os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "NUMBA", "QULACS", "RAYON")})

from benchmarks import report
from benchmarks.circuits import expectations, families, measure_tables, profile, race, scaling
from benchmarks.circuits.peers import PEERS
from benchmarks.measure import hardware

#: How many times as fast as the best peer we aim to be, at each size.
RING_GOALS = dict(zip(families.QUBITS, (8, 40, 10, 4, 3), strict=True))
OTHER_GOALS = dict(zip(families.QUBITS, (4, 20, 5, 2, 2), strict=True))
THREADS_GOAL = 1.8
#: The circuits and sizes whose profiles the docs show. Between them they meet each of the engine's limits.
PROFILED = {
    "ring": (8, 12, 16, 20),
    "chebyshev": (8, 12, 16, 20),
    "hubregtsen": (20,),
    "yz-cx": (8,),
    "reuploading": (8,),
    "qaoa": (12, 20),
}
PACKAGES = ("numpy", "numba", "pennylane-lightning", "pennylane", "jax", "qulacs", "qiskit-aer", "qsimcirq")
STATE_PARTS, MEASURE_PARTS = ("peers", "threads"), ("narrow", "wide", "hard", "job")


def goal_of(name, qubits):
    return (RING_GOALS if name == "ring" else OTHER_GOALS).get(qubits)


def against_peers(names, sizes, peers, rounds):
    results = {}
    for name in names:
        for qubits, result in race.race(partial(race.measure, name, rounds=rounds), sizes, peers):
            results[name, qubits] = result
            times = ", ".join(f"{who} {report.figure(time)}" for who, time in result.peers.items())
            print(f"{name}, {qubits} qubits: ours {report.figure(result.ours)}, {times}", file=sys.stderr)

    def times(result):
        theirs = (report.figure(result.peers[peer]) if peer in result.peers else "left out" for peer in peers)
        return report.figure(result.ours), *theirs, report.figure(result.compile_seconds * 1e3)

    rows = [[f"`{name}`", *(results[name, n].speed(goal_of(name, n)) for n in sizes)] for name in names]
    report.publish_table("circuits", ["Circuit", *(f"{n} qubits" for n in sizes)], rows)
    rows = [[f"`{name}`", qubits, *times(result)] for (name, qubits), result in results.items()]
    report.publish_table("circuit-times", ["Circuit", "Qubits", "Ours", *peers, "Compiling, ms"], rows)
    return results


def profiles(results, rounds):
    """Publishes the profiles of `PROFILED`. Then prints that of each circuit and size that misses its goal."""
    rate, shown, missed = profile.multiply_adds_a_second(rounds), [], []
    for (name, qubits), result in results.items():
        goal, best = goal_of(name, qubits), result.peers[result.best_peer]
        is_shown, is_missed = qubits in PROFILED.get(name, ()), goal and best / goal < result.ours
        if not (is_shown or is_missed):
            continue
        found = profile.measure(name, qubits, rate, rounds)
        times = (found.arithmetic, found.whole - found.rest, found.rest)
        row = [f"`{name}`", qubits, found.stages, f"{found.sweeps:.0f}", *map(report.figure, times)]
        if is_shown:
            shown.append(row)
        if is_missed:
            missed.append([*row, report.figure(best / goal)])
    header = ["Circuit", "Qubits", "Stages", "Sweeps", "Arithmetic", "Blocks", "The rest"]
    report.publish_table("circuit-profile", header, shown)
    if missed:
        print(f"Where a goal is missed:\n{report.table([*header, 'The goal allows'], missed)}\n", flush=True)


def two_threads(names, cores, rounds):
    def cell(name, qubits):
        ratio, extra = scaling.measure(name, qubits, cores, rounds)
        return report.at_least(ratio, THREADS_GOAL, f"{report.figure(ratio)} ({extra / 2**20:.1f} MiB)")

    header = ["Circuit", *(f"{n} qubits, batch of {scaling.rows(n):,}" for n in scaling.QUBITS)]
    rows = [[f"`{name}`", *(cell(name, n) for n in scaling.QUBITS)] for name in names]
    report.publish_table("circuit-threads", header, rows)


def machine(place, packages):
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    report.publish(place, f"{hardware()}. Python {platform.python_version()}, {versions}.")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.circuits", description=__doc__)
    parser.add_argument("--circuits", nargs="+", choices=families.FAMILIES)
    parser.add_argument("--qubits", nargs="+", type=int, choices=range(2, 27), metavar="N")
    parser.add_argument("--peers", nargs="+", choices=PEERS)
    parts = STATE_PARTS + MEASURE_PARTS
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="run only these parts")
    parser.add_argument("--rounds", type=int, default=5, help="each time is the best of this many")
    parser.add_argument("--write", action="store_true", help="rewrite the tables of the parts that are run")
    given, cores = parser.parse_args(), os.sched_getaffinity(0)
    if given.rounds < 1:
        parser.error("--rounds must be at least 1.")
    if "threads" in given.only and len(cores) < 2:
        parser.error("Two threads need two cores. Name the other parts with --only.")
    if given.write and (given.circuits or given.qubits or given.peers):
        parser.error("--write needs whole tables. Leave out --circuits, --qubits and --peers.")
    if given.write or not sys.argv[1:]:
        os.environ[report.WRITE_VARIABLE] = "1"

    names, peers = given.circuits or list(families.FAMILIES), given.peers or list(PEERS)
    sizes, rounds = sorted(set(given.qubits or ())), given.rounds
    race.use_one_core()
    if set(STATE_PARTS) & set(given.only):
        machine("circuit-machine", PACKAGES)
    if "peers" in given.only:
        profiles(against_peers(names, sizes or families.QUBITS, peers, rounds), rounds)
    if "threads" in given.only:
        two_threads(names, cores, rounds)
    if set(MEASURE_PARTS) & set(given.only):
        machine("measure-machine", (*PACKAGES, "quimb"))
    if "narrow" in given.only:
        measure_tables.narrow(names, sizes or expectations.QUBITS, peers, rounds)
    if "wide" in given.only:
        measure_tables.shallow(rounds)
    if "hard" in given.only:
        measure_tables.hard(rounds)
    if "job" in given.only:
        measure_tables.job(cores)


if __name__ == "__main__":
    main()
