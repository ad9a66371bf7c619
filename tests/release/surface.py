"""All that a user's program may rely on, one fact to a line.

`python -m tests.release.surface` adds today's facts to `tests/data/surface.txt`. No line is ever taken out.
"""

import argparse
import importlib
import inspect
import json
from pathlib import Path
from unittest import mock

import yaml

import qdp
from qdp.cli import main
from qdp.spec.kernel import KernelJobSpec

ROOT = Path(__file__).parents[2]
PINNED = ROOT / "tests/data/surface.txt"
NAMES = {
    "qdp": "Circuit Dataset JobSpec KernelJobSpec Manifest QdpEngine QdpError QuantumDataLoader encode kernel "
    "measure nearest_psd open run to_pennylane to_qiskit",
    "qdp.errors": "CallError CapacityError ClusterError DeviceError InputError MissingExtraError OutputError "
    "SpecError StoreError",
    "qdp.sklearn": "QuantumFeatures QuantumKernel",
    "qdp.cluster": "QdpWorkerActor",
    "qdp.cluster.data": "StateEncoder StateSink as_complex encode_parquet read_references read_states",
    "qdp.cluster.serve": "app",
    "qdp.dataset.batches": "Batch Batches",
    "qdp.dataset.pytorch": "TorchBatch TorchStates",
    # Where the names of the package `qdp` were first defined.
    "qdp.dataset": "Dataset open",
    "qdp.dataset.handoff": "to_pennylane to_qiskit",
    "qdp.engines.arrays": "encode",
    "qdp.engines.mahout": "QdpEngine",
    "qdp.gram": "kernel",
    "qdp.jobs": "run",
    "qdp.output.models": "Manifest",
    "qdp.spec.job": "JobSpec",
}
#: Only the driver calls these, with objects of its own.
INTERNAL = {
    "QdpWorkerActor": ("ready", "encode_shard", "summarize"),
    "Batches": ("__init__",),
    "Circuit": ("__init__", "bad_rows", "normalizes", "recipe", "sequence_for"),
    "TorchStates": ("__init__",),
}
JOBS = {
    "defaults": {"encoding": {"method": "amplitude"}},
    "defaults spelt out": {
        "encoding": {
            "method": "qiskit-zz",
            "reps": 2,
            "alpha": 2.0,
            "entanglement": "full",
            "reverseQubits": False,
        },
        "output": {"uri": "/out", "dtype": "complex64", "shardSize": 134217728, "store": "states"},
        "shardRetries": 2,
        "workers": [{"name": "gpu", "gpus": 1}],
    },
    "every section": {
        "input": {
            "uri": "s3://data/in/",
            "paths": ["a", "b/"],
            "features": ["x*"],
            "keep": ["id"],
            "filters": [{"column": "day", "min": "2026-01-01", "minInclusive": False}],
            "csv": {"delimiter": ";", "header": True},
            "resize": {"width": 4, "height": 4},
            "onBadRow": "skip",
            "locality": [{"prefix": "a", "nodeLabels": {"zone": "a"}}],
        },
        "preprocess": {
            "steps": [{"type": "fill"}, {"type": "pca", "components": 3}, {"type": "minmax", "max": 2}]
        },
        "encoding": {"method": "pennylane-iqp", "qubits": 3, "reps": 2, "pairs": [[0, 2]]},
        "output": {"uri": "s3://data/out", "dtype": "complex128", "shardSize": "1G", "store": "features"},
    },
    "a reused fit": {
        "preprocess": {"from": "s3://data/train/"},
        "encoding": {"method": "pennylane-angle", "rotation": "ry"},
    },
}
KERNEL_JOBS = {
    "a kernel's defaults": {},
    "a kernel's defaults spelt out": {
        "columns": "/rows/",
        "kernel": {"type": "fidelity", "seed": 0, "precision": "double"},
        "output": {"uri": "/out", "shardSize": "32Mi"},
    },
    "a kernel with shots": {
        "columns": "s3://data/train/",
        "kernel": {"shots": 100, "seed": 7},
        "simulator": {"maxBond": 8},
    },
    "a gaussian kernel": {"kernel": {"type": "gaussian", "gamma": 0.5}},
}


def facts():
    return {*_python(), *_flags(), *_crd(), *_chart(), *_identities()}


def _python():
    for module, names in NAMES.items():
        for name in names.split():
            value = getattr(importlib.import_module(module), name)
            yield f"python {module}.{name}"
            if module == "qdp" or name not in NAMES["qdp"].split():
                yield from (f"python {name}{fact}" for fact in _shape(name, value))


def _shape(name, value):
    value = getattr(value, "__ray_actor_class__", value)
    if not inspect.isclass(value):
        yield from _arguments(value)
        return
    if issubclass(value, Exception):
        yield f" exits with {value.exit_status}"
        yield from (f" is a {base.__name__}" for base in value.__mro__[1:-2])
    fields = getattr(value, "model_fields", inspect.get_annotations(value))
    yield from (f".{field}" for field in fields if field != "_")
    members = {
        k: v
        for base in value.__mro__[::-1]
        if base.__module__.startswith("qdp")
        for k, v in vars(base).items()
    }
    for member, function in members.items():
        function = getattr(function, "__func__", function)
        is_public = not member.startswith("_") or member in (
            "__init__",
            "__call__",
            "__getitem__",
            "__iter__",
            "__len__",
        )
        if (
            is_public
            and member not in INTERNAL.get(name, ())
            and (inspect.isfunction(function) or type(function) is property)
        ):
            yield f".{member}"
            yield from (f".{member}{fact}" for fact in (_arguments(function) if callable(function) else ()))


def _arguments(function):
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.name not in ("self", "cls", "_ray_trace_ctx"):
            default = "" if argument.default is argument.empty else f"={argument.default!r}"
            how = {argument.POSITIONAL_OR_KEYWORD: f"at {place}"}.get(
                argument.kind, argument.kind.description
            )
            yield f"({argument.name}{default}) {how}"


def _flags():
    class Built(BaseException):
        pass

    def stop(parser, *_):
        raise Built(parser)

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop),
        mock.patch("qdp.cli.streams", create=True),
    ):
        try:
            main([])
        except Built as built:
            [commands] = [action.choices for action in built.args[0]._actions if action.choices]
    for command, parser in commands.items():
        for action in parser._actions:
            flag = f"flag {command} {' '.join(action.option_strings) or action.metavar}"
            yield f"{flag}: {type(action).__name__.strip('_')}, default {action.default!r}"
            yield from (f"{flag} takes {choice}" for choice in action.choices or ())


def _crd():
    def walk(path, schema):
        yield f"crd {path}: {schema.get('type', 'int or string')}"
        yield from (f"crd {path} takes {choice}" for choice in schema.get("enum", ()))
        inner = {f"{path}.{name}": part for name, part in schema.get("properties", {}).items()}
        for name, part in (inner | ({f"{path}[]": schema["items"]} if "items" in schema else {})).items():
            yield from walk(name, part)

    for crd in yaml.safe_load_all((ROOT / "manifests/crd/crd.yaml").read_text()):
        names = crd["spec"]["names"]
        for name in (names["plural"], *names["shortNames"]):
            yield f"crd {names['kind']} answers to {name}"
        for version in crd["spec"]["versions"]:
            yield from walk(f"{names['kind']}/{version['name']}", version["schema"]["openAPIV3Schema"])


def _chart(path="", values=None):
    if not path:
        values = yaml.safe_load((ROOT / "charts/qdp-operator/values.yaml").read_text())
    for name, value in values.items() if isinstance(values, dict) else ():
        yield f"chart {path}{name}"
        yield from _chart(f"{path}{name}.", value)


def _identities():
    for name, job in JOBS.items():
        spec = qdp.JobSpec.parse({"input": {"uri": "/in"}, "output": {"uri": "/out"}} | job)
        yield f"identity of {name}: {json.dumps(spec.identity(), sort_keys=True)}"
    for name, job in KERNEL_JOBS.items():
        spec = KernelJobSpec.parse({"rows": "/rows", "output": {"uri": "/out"}} | job)
        yield f"identity of {name}: {json.dumps(spec.identity(), sort_keys=True)}"


if __name__ == "__main__":
    PINNED.write_text("".join(f"{fact}\n" for fact in sorted({*PINNED.read_text().splitlines(), *facts()})))
