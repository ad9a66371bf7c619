"""The goals of kernel matrices, and the tables that hold the times against them.

`most_rows` cuts every matrix down, for trying the benchmark out.
"""

from benchmarks.matrices import dense, job, peers, published
from benchmarks.report import at_least, at_most, figure, publish_table, under

#: The most that our time may be, as a share of the baseline's and of NumPy's.
PUBLISHED_GOAL, DENSE_GOAL = 1, 0.6
#: How many times as fast as each peer we aim to be.
PEER_GOALS = {"qiskit-machine-learning": 200, "squlearn": 200, "qiskit": 50}
MEMORY_GOAL_MIB, WORKERS_GOAL = 1024, 1.8


def _cut(rows: int, most_rows: int | None) -> int:
    return min(rows, most_rows or rows)


def published_runs(most_rows: int | None) -> None:
    rows = []
    for name, run in published.RUNS.items():
        found = published.measure(name, most_rows)
        times = f"{figure(found.ours)} s", f"{figure(found.baseline)} s"
        ratio = at_most(found.ours / found.baseline, PUBLISHED_GOAL)
        rows.append([name, run.qubits, f"{found.rows:,}", *times, ratio, f"{found.difference:.1e}"])
    header = ["Circuit of", "Qubits", "Rows", "Ours, 2 cores", "Baseline, 1 core", "Ratio"]
    publish_table("matrices-published", [*header, "Largest relative difference"], rows)


def dense_products(most_rows: int | None) -> None:
    rows = []
    for count, qubits in dense.SIZES:
        for precision in dense.PRECISIONS:
            times = dense.measure(count := _cut(count, most_rows), qubits, precision)
            ratios = (at_most(times.ours / theirs, DENSE_GOAL) for theirs in times[1:])
            rows.append([f"{count:,}", qubits, precision, *(figure(1e3 * t) for t in times), *ratios])
    header = ["Rows", "Qubits", "Precision", "Ours", "Product", "With modulus"]
    header += ["Ratio to the product", "Ratio with modulus"]
    publish_table("matrices-dense", header, rows)


def against_peers(most_rows: int | None) -> None:
    rows = []
    for found in peers.measure(_cut(peers.ROWS, most_rows)):
        times, goal = (f"{figure(1e3 * found.ours)} ms", f"{figure(found.theirs)} s"), PEER_GOALS[found.peer]
        speed = at_least(found.theirs / found.ours, goal)
        rows.append([found.kernel, f"{found.peer} {found.version}", found.way, *times, speed])
    header = ["Kernel", "Peer", "Its fastest way", "Ours", "Theirs", "Speed"]
    publish_table("matrices-peers", header, rows)


def jobs(most_rows: int | None) -> None:
    count, memory, workers = _cut(job.ROWS, most_rows), [], []
    for qubits in job.QUBITS:
        here, one, two = job.measure(count, qubits)
        size, peak = [f"{count:,}", qubits], under(here.peak / 2**20, MEMORY_GOAL_MIB)
        memory.append([*size, figure(here.tiles), figure(here.whole), peak])
        tiles = figure(one.tiles), figure(two.tiles), at_least(one.tiles / two.tiles, WORKERS_GOAL)
        whole = figure(one.whole), figure(two.whole), figure(one.whole / two.whole)
        workers += [[*size, "Tiles", *tiles], [*size, "Whole", *whole]]
    publish_table("matrices-memory", ["Rows", "Qubits", "Tiles", "Whole", "Peak MiB"], memory)
    publish_table(
        "matrices-workers", ["Rows", "Qubits", "Time", "One worker", "Two workers", "Speed"], workers
    )
