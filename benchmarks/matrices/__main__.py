"""Times kernel matrices: two published runs, dense products, the peers' kernels, and a large job.

With no arguments, or with --write, it rewrites its tables in the docs. It fails if any two matrices differ, but not
for a missed goal. It needs Linux and a C compiler.
"""

import argparse
import multiprocessing
import os
import platform
import sys
import time
from collections.abc import Callable
from importlib.metadata import version

from benchmarks import report
from benchmarks.matrices import peers, tables
from benchmarks.measure import hardware

#: What writes each part's tables, and the cores that it gets.
PARTS = {
    "published": (tables.published_runs, 2),
    "dense": (tables.dense_products, 1),
    "peers": (tables.against_peers, 1),
    "job": (tables.jobs, 2),
}
PACKAGES = ("numpy", "numba", "ray")
THREAD_LIMITS = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "NUMBA", "QULACS", "RAYON")]


def succeeds(part: Callable[[int | None], None], cores: list[int], most_rows: int | None) -> bool:
    """Runs it in a new process, since libraries count their threads as they are loaded."""
    os.sched_setaffinity(0, cores)
    for name in THREAD_LIMITS:
        os.environ.pop(name, None)
    if len(cores) == 1:
        os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    process = multiprocessing.get_context("spawn").Process(target=part, args=[most_rows])
    process.start()
    process.join()
    return process.exitcode == 0


def main() -> str | None:
    parser = argparse.ArgumentParser("python -m benchmarks.matrices", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="run only these parts")
    parser.add_argument("--rows", type=int, metavar="N", help="cut each matrix to about this many rows")
    parser.add_argument("--write", action="store_true", help="rewrite the tables of the parts that are run")
    given, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    if given.rows is not None and given.rows < 16:
        parser.error("--rows must be at least 16.")
    if given.write and given.rows:
        parser.error("--write needs the full sizes. Leave out --rows.")
    if any(PARTS[name][1] > len(cores) for name in given.only):
        parser.error("published and job need two cores. Name the other parts with --only.")
    if "peers" in given.only and not peers.PEERS_PYTHON.exists():
        parser.error("The peers' environment is missing. `make bench-kernels` installs it.")
    if given.write or not sys.argv[1:]:
        os.environ[report.WRITE_VARIABLE] = "1"

    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    report.publish("matrices-machine", f"{hardware()}. Python {platform.python_version()}, {versions}.")
    failed = []
    for name in given.only:
        (part, count), start = PARTS[name], time.monotonic()
        if not succeeds(part, cores[-count:], given.rows):
            failed.append(name)
        print(f"{name} took {time.monotonic() - start:.0f} s.\n", file=sys.stderr)
    return f"Failed: {', '.join(failed)}." if failed else None


if __name__ == "__main__":
    sys.exit(main())
