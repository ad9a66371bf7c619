"""Run classical data sets through quantum feature maps, for their states or their measurements.

Importing this package loads nothing heavy: each name below is imported on first use.
"""

import importlib.util
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qdp.api.arrays import encode as encode
    from qdp.api.gram import kernel as kernel
    from qdp.api.gram import nearest_psd as nearest_psd
    from qdp.api.jobs import run as run
    from qdp.api.loader import QuantumDataLoader as QuantumDataLoader
    from qdp.api.mahout import QdpEngine as QdpEngine
    from qdp.api.measurements import measure as measure
    from qdp.dataset import Dataset as Dataset
    from qdp.dataset import open as open
    from qdp.dataset.handoff import to_pennylane as to_pennylane
    from qdp.dataset.handoff import to_qiskit as to_qiskit
    from qdp.errors import QdpError as QdpError
    from qdp.format.manifest import Manifest as Manifest
    from qdp.maps.circuit import Circuit as Circuit
    from qdp.spec.job import JobSpec as JobSpec
    from qdp.spec.kernel import KernelJobSpec as KernelJobSpec

_HOMES = {
    "Circuit": "qdp.maps.circuit",
    "Dataset": "qdp.dataset",
    "JobSpec": "qdp.spec.job",
    "KernelJobSpec": "qdp.spec.kernel",
    "Manifest": "qdp.format.manifest",
    "QdpEngine": "qdp.api.mahout",
    "QdpError": "qdp.errors",
    "QuantumDataLoader": "qdp.api.loader",
    "encode": "qdp.api.arrays",
    "kernel": "qdp.api.gram",
    "measure": "qdp.api.measurements",
    "nearest_psd": "qdp.api.gram",
    "open": "qdp.dataset",
    "run": "qdp.api.jobs",
    "to_pennylane": "qdp.dataset.handoff",
    "to_qiskit": "qdp.dataset.handoff",
}
#: `from qdp import *` leaves out `open`, which would hide Python's own, and the modules, which may need an extra.
__all__ = [name for name in _HOMES if name != "open"]
#: Programs may import public names from the modules that once defined them. Those modules are now aliases of
#: `qdp`.
_FORMER_MODULES = ("engines.arrays", "engines.mahout", "gram", "jobs", "output", "output.models")
sys.modules.update({f"qdp.{name}": sys.modules[__name__] for name in _FORMER_MODULES})


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("qdp.software").version()
    if name in ("cluster", "errors", "sklearn", *_FORMER_MODULES):
        return importlib.import_module(f"qdp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'qdp' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    # Tools such as `help` fetch every name that is listed, so a module is listed only if its extra is installed.
    extras = {"cluster": "ray", "sklearn": "sklearn"}
    installed = [name for name, package in extras.items() if importlib.util.find_spec(package)]
    return [*_HOMES, "__version__", "errors", *installed]
