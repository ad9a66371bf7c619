"""Runs the benchmarks of speed, each in a process of its own, and rewrites their tables and chart in the docs.

Usage: python -m benchmarks [NAME...]. Exits 1 if one crashes or gives a wrong result, but not for a missed goal.
"""

import os
import platform
import subprocess
import sys
from importlib.metadata import version

import psutil

from benchmarks import report
from benchmarks.measure import hardware

ALL = ("kernels", "peers", "jobs", "startup", "training")
PACKAGES = ("numpy", "numba", "pyarrow", "ray", "torch", "qumat-qdp", "pennylane", "qiskit", "qiskit-aer")

os.environ[report.WRITE_VARIABLE] = "1"
versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
memory = psutil.virtual_memory().total / 2**30
report.publish("machine", f"{hardware()}, {memory:.0f} GiB. Python {platform.python_version()}, {versions}.")
failed = [
    name for name in sys.argv[1:] or ALL if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])
]
sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
