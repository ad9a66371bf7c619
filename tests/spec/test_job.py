import copy
import re

import pytest

from qdp.errors import SpecError
from qdp.spec.job import JobSpec

BASE = {
    "input": {"uri": "s3://data/in"},
    "encoding": {"method": "qiskit-zz"},
    "output": {"uri": "s3://data/out"},
}


def changed(path, value):
    spec = section = copy.deepcopy(BASE)
    *parents, name = path.split(".")
    for parent in parents:
        section = section.setdefault(parent, {})
    section[name] = value
    return spec


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("input.featurs", [], "spec.input.featurs: unknown field. Did you mean 'features'?"),
        ("output.shard_size", "1Mi", "spec.output.shard_size: unknown field. Did you mean 'shardSize'?"),
        ("workers", [{"name": "a", "gpu": 1}], "spec.workers[0].gpu: unknown field. Did you mean 'gpus'?"),
        (
            "encoding.method",
            "amplitud",
            "spec.encoding.method: 'amplitud' is not allowed. Did you mean 'amplitude'",
        ),
        ("encoding.qubits", 31, "spec.encoding.qubits: it is 31. A state vector can have at most 30"),
        ("encoding", {"method": "amplitude", "qubits": 31}, "spec.encoding.qubits: amplitude has only state"),
        ("simulator.type", "mps", "spec.simulator.type: matrix product states are never stored"),
        ("measure.shots", 5, "spec.measure.observables: give exactly one of"),
        ("measure.observables", [False], "spec.measure.observables[0]: False is not an observable"),
        ("encoding.qubits", "8", "spec.encoding.qubits: should be a valid integer"),
        ("encoding.rotation", "ry", "spec.encoding.rotation: qiskit-zz has no such option"),
        ("encoding.pairs", [[1, 1]], "spec.encoding.pairs: a pair needs two different qubits"),
        ("output.dtype", "float32", "spec.output.dtype: qiskit-zz states are complex"),
        ("output.shardSize", "128MB", "spec.output.shardSize: '128MB' is not a size. Write it as 128Mi"),
        ("output.shardSize", "65Gi", "spec.output.shardSize: must be between 1 byte and 64Gi"),
        ("output.uri", None, "spec.output.uri: this field is required"),
        ("input.uri", "gs://a/b", "spec.input.uri: gs:// is not supported"),
        ("input.uri", "s3:///b", "spec.input.uri: should start with a bucket's name"),
        ("input.keep", [True], "spec.input.keep[0]: expected text. YAML reads a bare y"),
        ("input.features", ["a", "a"], "spec.input.features: a column is named twice"),
        ("input.keep", "id", "spec.input.keep: expected a list: write ['id']"),
        ("storage.endpoint", "minio:9000", "spec.storage.endpoint: should be a URL"),
        ("workers", [{"name": "a", "device": "cuda"}], "spec.workers[0].gpus: device: cuda"),
        ("workers", [{"name": "a"}, {"name": "a"}], "spec.workers: two groups have the same name"),
    ],
)
def test_a_fault_is_refused_with_its_path(path, value, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        JobSpec.parse(changed(path, value), at="spec")


def test_a_password_in_the_endpoint_is_not_echoed():
    with pytest.raises(SpecError) as caught:
        JobSpec.parse(changed("storage.endpoint", "http://me:hunter2@minio"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("path", "value", "same"),
    [
        ("encoding.reps", 2, True),
        ("encoding.alpha", 2, True),
        ("encoding.reverseQubits", False, True),
        ("output.shardSize", 128 << 20, True),
        ("output.shardSize", "0.125Gi", True),
        ("output.uri", "/elsewhere", True),
        ("input.uri", "s3://data/in/", True),
        ("input.onBadRow", "fail", True),
        ("storage.secretName", "keys", True),
        ("workers", [{"name": "gpu", "gpus": 1}], True),
        ("encoding.reps", 3, False),
        ("output.shardSize", "1Mi", False),
        ("output.dtype", "complex128", False),
        ("input.keep", ["id"], False),
        ("input.onBadRow", "skip", False),
    ],
)
def test_identity_is_what_decides_the_result(path, value, same):
    plain = {"input": {"uri": "s3://data/in"}, "encoding": {"method": "qiskit-zz"}}
    assert (JobSpec.parse(changed(path, value)).identity() == plain) == same
