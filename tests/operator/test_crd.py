"""The CRD, in a real API server."""

import contextlib
import json
import re

import pytest

from qdp.errors import SpecError
from qdp.spec.job import JobSpec
from qdp.spec.job_file import load_jobs, read_documents
from qdp_operator.crd import definition
from qdp_operator.kinds import ENCODE, KERNEL, KINDS
from qdp_operator.observe import read_spec
from tests.rig.control_plane import KubectlError
from tests.rig.jobs import ROOT
from tests.rig.processes import eventually
from tests.spec.test_job import BASE, changed
from tests.spec.test_job_file import SCALARS

EXAMPLES = sorted((ROOT / "manifests/examples").glob("*.yaml"))
KERNELS_EXAMPLE = ROOT / "manifests/examples/kernels.yaml"
KERNEL_BASE = {"rows": "s3://data/rows", "output": {"uri": "s3://data/out"}}


def document(spec, kind=ENCODE):
    return {
        "apiVersion": "qdp-encode.dev/v1alpha1",
        "kind": kind.name,
        "metadata": {"name": "a"},
        "spec": spec,
    }


def test_kubectl_and_qdp_run_read_each_example_alike(namespace):
    for path in [*EXAMPLES, *(ROOT / "examples").glob("**/*.yaml")]:
        mode = "server" if path in EXAMPLES else "client"
        lines = namespace.kubectl("create", f"--dry-run={mode}", '-ojsonpath={@}{"\\n"}', "-f", path)
        jobs = [json.loads(line) for line in lines.splitlines()]
        assert [job["spec"] for job in jobs] == [job["spec"] for job in read_documents(path.read_bytes())]
        specs = [KINDS[job["kind"]].spec.parse(job["spec"]) for job in jobs]
        assert sorted(specs, key=repr) == sorted(load_jobs(path), key=repr)


def test_kubectl_reads_each_scalar_as_we_do(namespace):
    text = "apiVersion: qdp-encode.dev/v1alpha1\nkind: QdpEncodeJob\nmetadata: {name: a}\nspec:\n"
    text += "".join(f"- {scalar}\n" for scalar in SCALARS)
    read = json.loads(
        namespace.kubectl("create", "--dry-run=client", "--validate=false", "-ojson", "-f-", document=text)
    )
    assert repr(read["spec"]) == repr(list(SCALARS.values()))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("input.featurs", ["a"], 'unknown field "spec.input.featurs"'),
        ("input.keep", [True], "spec.input.keep[0] in body must be of type string"),
        ("input.uri", "data/in", "must be s3://bucket/key, or an absolute path"),
        ("output.uri", "/out", "spec.output.uri: Invalid value: a local path must be under the mountPath"),
        ("encoding.method", "amplitud", 'supported values: "amplitude"'),
        ("encoding.qubits", 31, "For more, add measure or store: features"),
        ("encoding", {"method": "amplitude", "qubits": 31}, "amplitude has only state vectors"),
        ("simulator.type", "mps", "matrix product states are never stored"),
        ("simulator.tolerance", 2, "spec.simulator.tolerance"),
        ("measure.shots", 5, "spec.measure.observables: Required value"),
        ("measure", {"observables": ["X"], "probabilities": [0]}, "must validate one and only one schema"),
        ("measure.probabilities", [1, 1], "a qubit is listed twice"),
        ("encoding.rotation", "ry", "is an option only of pennylane-angle"),
        ("encoding.pairs", [[1, 1]], "a pair needs two different qubits"),
        ("encoding", {"method": "circuit"}, "needs exactly one of qasm and qasmUri"),
        ("encoding", {"method": "circuit", "qasm": "a", "qasmUri": "s3://data/a"}, "needs exactly one of"),
        ("encoding.qasm", "qubit q;", "is an option only of circuit"),
        ("encoding.qasmUri", "s3://data/a", "is an option only of circuit"),
        ("encoding", {"method": "circuit", "qasm": "a", "reps": 2}, "is an option only of qiskit-z"),
        ("encoding", {"method": "circuit", "qasm": "a" * 120_001}, "name it with qasmUri"),
        ("encoding", {"method": "circuit", "qasmUri": "a.qasm"}, "must be s3://bucket/key, or an absolute"),
        ("encoding", {"method": "circuit", "qasmUri": "/a.qasm"}, "a local path must be under the mountPath"),
        ("preprocess", {"from": "s3://data/a", "steps": [{"type": "fill"}]}, "give steps or from, not both"),
        ("preprocess.from", "out/train", "must be s3://bucket/key, or an absolute path"),
        ("preprocess.from", "/train", "a local path must be under the mountPath"),
        ("preprocess.steps", [{"type": "minmax"}, {"type": "fill"}], "fill must be the first step"),
        ("preprocess.steps", [{"type": "pca"}], "pca needs it"),
        ("preprocess.steps", [{"type": "fill", "clip": True}], "is an option only of minmax"),
        ("preprocess.steps", [{"type": "minmax", "min": 1}], "must be more than min"),
        ("output.dtype", "float32", "states are complex"),
        ("output.shardSize", "128MB", "spec.output.shardSize"),
        ("output.shardSize", "65Gi", "between 1 byte and 64Gi"),
        ("storage.endpoint", "http://me:pw@minio", "spec.storage.endpoint"),
        ("schedule", "0 2 * *", "must be a minute (0-59)"),
        ("schedule", "0 24 * * *", "must be a minute (0-59)"),
        ("schedule", "CRON_TZ=UTC 0 2 * * *", "A time zone goes in timeZone"),
        ("networkInterface", "$(id)", "spec.networkInterface"),
        ("input.locality", [{"nodeLabels": {"zone": "a"}}], "give a prefix, a partition, or both"),
        ("input.filters", [{"column": "a", "min": 0.5}], "spec.input.filters[0].min"),
        ("input.filters", [{"column": "a", "values": [1], "max": "2"}], "give either values, or min and max"),
        ("head.resources", {"limits": {"nvidia.com/gpu": 1}}, "The head takes none"),
        ("head.resources", {"requests": {"cpu": "1001m"}, "limits": {"cpu": 1}}, "more than its limit"),
        (
            "workers",
            [{"name": "a", "resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "1G"}}}],
            "more than its limit",
        ),
        ("input.storage", {"anonymous": True, "secretName": "a"}, "an anonymous input takes no secretName"),
        ("workers", [{"name": "a", "device": "cuda"}], "need 1 or more gpus"),
        ("workers", [{"name": "a", "minReplicas": 2}], "cannot be more than replicas"),
        ("workers", [{"name": "a"}, {"name": "a"}], "two groups have the same name"),
        ("workers", [{"name": "$(id)"}], "spec.workers[0].name"),
        ("workers", [{"name": "a", "hostNetwork": True}], "unknown field"),
    ],
)
def test_the_api_server_refuses_what_the_operator_would(namespace, path, value, message):
    with pytest.raises(KubectlError) as caught:
        namespace.kubectl("create", "-f-", document=document(changed(path, value)))
    assert message in re.sub(r'Invalid value: "?(object|<no value>)"?:', "Invalid value:", str(caught.value))
    assert isinstance(read_spec(changed(path, value)), str)


@pytest.mark.parametrize(
    ("workers", "message"),
    [
        ([{"name": "a", "minReplicas": 0}], "Kueue does not admit autoscaling"),
        ([{"name": name} for name in "abcdefg"], "Kueue admits at most 6 worker groups"),
        ([{"name": "head"}], "Kueue reserves the names"),
        ([{"name": "submitter"}], "Kueue reserves the names"),
    ],
)
def test_what_kueue_cannot_admit_is_refused_only_with_a_queue(namespace, workers, message):
    spec = BASE | {"workers": workers}
    with pytest.raises(KubectlError, match=message):
        namespace.kubectl("create", "-f-", document=document(spec | {"queueName": "q"}))
    with pytest.raises(SpecError, match=message):
        JobSpec.parse(spec | {"queueName": "q"})
    assert JobSpec.parse(namespace.submit("a", spec)["spec"])


def test_a_measuring_job_as_people_write_it(namespace):
    """kubectl reads the bare Y as true."""
    text = """{apiVersion: qdp-encode.dev/v1alpha1, kind: QdpEncodeJob, metadata: {name: a}, spec: {
        input: {uri: "s3://data/in"}, encoding: {method: qiskit-zz, qubits: 4096, pairs: [[0, 4095]]},
        measure: {observables: [X, Y, Z, ZZ, "X0 Z3"], shots: 1000, seed: 0},
        simulator: {type: auto, tolerance: 1.0e-6, maxBond: 256}, output: {uri: "s3://data/out", dtype: float64}}}"""
    read = json.loads(namespace.kubectl("create", "-ojson", "-f-", document=f"---\n{text}"))["spec"]
    assert read_spec(read).measure.observables == ["X", "Y", "Z", "ZZ", "X0 Z3"]
    assert read_spec(read) == JobSpec.parse(read_documents(text.encode())[0]["spec"])
    with pytest.raises(KubectlError, match="with measure, the output holds the measurements"):
        namespace.kubectl(
            "create", "-f-", document=document(read | {"output": BASE["output"] | {"store": "features"}})
        )


def test_a_job_at_the_limits_is_admitted(namespace):
    resources = {
        "requests": {"cpu": "300m", "memory": 1 << 30, "a/b": 1},
        "limits": {"cpu": "0.3", "memory": "1Gi"},
    }
    workers = [{"name": name, "resources": resources} for name in "abcdef"]
    assert JobSpec.parse(namespace.submit("a", BASE | {"queueName": "q", "workers": workers})["spec"])


def test_a_job_that_is_older_than_a_rule_can_still_be_updated(namespace):
    """Under a group of its own, since the other tests share the CRD."""
    text = (
        json.dumps(definition(ENCODE))
        .replace("qdp-encode.dev", "earlier.example.com")
        .replace('"qej"', '"old"')
    )
    text = text.replace("qdpencodejob", "oldjob").replace("QdpEncodeJob", "OldJob")
    lenient = json.loads(
        text, object_hook=lambda o: {k: v for k, v in o.items() if k != "x-kubernetes-validations"}
    )
    resources = {"requests": {"cpu": 2}, "limits": {"cpu": 1}}
    workers = [{"name": name, "resources": resources} for name in ["head", *"abcdef"]]
    spec = BASE | {"queueName": "q", "workers": workers, "head": {"resources": resources}}
    job = document(spec) | {"apiVersion": "earlier.example.com/v1alpha1", "kind": "OldJob"}

    def is_admitted(name):
        with contextlib.suppress(KubectlError):
            return namespace.kubectl("create", "-f-", document=job | {"metadata": {"generateName": name}})

    namespace.kubectl("create", "-f-", document=lenient)
    stored = eventually(lambda: is_admitted("a")).split()[0]
    namespace.kubectl("apply", "--server-side", "--force-conflicts", "-f-", document=text)
    eventually(lambda: not is_admitted("b"))
    namespace.kubectl("patch", stored, "--type=merge", "-p", '{"spec": {"suspend": true}}')
    namespace.kubectl(
        "patch", stored, "--type=merge", "--subresource=status", "-p", '{"status": {"attempt": 1}}'
    )


RUN_FIELDS = {
    "storage": {"endpoint": "http://minio:9000", "secretName": "keys"},
    "shardRetries": 1,
    "shardTimeoutSeconds": 9,
    "workers": [{"name": "a", "replicas": 2}],
    "head": {"affinity": {"a": 1}},
    "podTemplate": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main"}]}},
    "image": "one",
    "imagePullSecrets": ["a"],
    "serviceAccountName": "a",
    "networkInterface": "net1",
    "volumes": [{"claimName": "a", "mountPath": "/a"}],
    "schedule": "0 2 * * MON-fri",
    "timeZone": "America/Argentina/Buenos_Aires",
    "suspend": True,
    "backoffLimit": 1,
    "activeDeadlineSeconds": 9,
    "ttlSecondsAfterFinished": 9,
    "queueName": "q",
    "queuePriorityClass": "high",
    "simulator": {"type": "mps"},
    "output": {"uri": "s3://other/out", "mode": "replace"},
}
EVERY_FIELD = {
    ENCODE: RUN_FIELDS
    | {
        "input": {"uri": "s3://other/in"},
        "preprocess": {"steps": [{"type": "fill"}]},
        "encoding": {"method": "basis"},
        "measure": {"observables": ["X"]},
    },
    KERNEL: RUN_FIELDS | {"rows": "s3://other/a", "columns": "s3://other/b", "kernel": {"shots": 5}},
}


@pytest.mark.parametrize("how", [(), ("--server-side",)], ids=["client-side", "server-side"])
@pytest.mark.parametrize(("kind", "base"), [(ENCODE, BASE), (KERNEL, KERNEL_BASE)], ids=KINDS)
def test_every_field_can_be_set_changed_and_removed(namespace, kind, base, how):
    def apply(spec, *flags):
        said = namespace.kubectl("apply", *how, *flags, "-ojson", "-f-", document=document(spec, kind))
        return (job := json.loads(said))["spec"], job["metadata"]["generation"], job["status"]

    full, unseen = EVERY_FIELD[kind], {"observedGeneration": -1}
    assert full.keys() == {field.alias for field in kind.spec.model_fields.values()}
    assert apply(base) == (base, 1, unseen)
    assert apply(full, "--dry-run=server") == apply(full) == (full, 2, unseen)
    assert apply(base) == (base, 3, unseen)


def test_an_edit_is_held_to_the_rules_of_a_new_job(namespace):
    namespace.submit("a", BASE | {"workers": [{"name": "head"}]})
    with pytest.raises(KubectlError, match="Kueue reserves the names"):
        namespace.kubectl("patch", "qej", "a", "--type=merge", "-p", '{"spec": {"queueName": "q"}}')


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rows": None}, "spec.rows: Required value"),
        ({"encoding": {"method": "angle"}}, 'unknown field "spec.encoding"'),
        ({"rows": "out/train"}, "must be s3://bucket/key, or an absolute path"),
        ({"columns": "gs://data/train"}, "must be s3://bucket/key, or an absolute path"),
        ({"rows": "/train"}, "a local path must be under the mountPath"),
        ({"columns": "/train"}, "a local path must be under the mountPath"),
        (
            {
                "output": {"uri": "/a/out"},
                "volumes": [{"claimName": "a", "mountPath": "/a", "readOnly": True}],
            },
            "the mountPath of a writable volume",
        ),
        ({"output": {"uri": "s3://data/rows"}}, "a place of its own"),
        ({"columns": "s3://data/out"}, "a place of its own"),
        ({"output": {"uri": "s3://data/out", "shardSize": "65Gi"}}, "between 1 byte and 64Gi"),
        ({"kernel": {"type": "rbf"}}, 'supported values: "fidelity", "gaussian"'),
        ({"kernel": {"gamma": 0.5}}, "only the gaussian kernel has it"),
        ({"kernel": {"type": "gaussian", "gamma": 0}}, "should be greater than 0"),
        ({"kernel": {"type": "gaussian", "shots": 5}}, "take the shots when measuring"),
        ({"kernel": {"type": "gaussian", "precision": "single"}}, "always taken in double precision"),
        ({"schedule": "@daily", "timeZone": "Europe/Berln"}, "timeZone must name a time zone"),
        ({"schedule": "@daily", "timeZone": "Local"}, "timeZone must name a time zone"),
        ({"output": {"uri": "s3://data/out", "mode": "append"}}, 'supported values: "create", "replace"'),
        ({"kernel": {"shots": 0}}, "spec.kernel.shots"),
        ({"simulator": {"maxBond": 5000}}, "spec.simulator.maxBond"),
        ({"workers": [{"name": "a", "device": "cuda"}]}, "need 1 or more gpus"),
        ({"workers": [{"name": "head"}], "queueName": "q"}, "Kueue reserves the names"),
    ],
)
def test_the_api_server_refuses_a_kernel_job_that_the_operator_would(namespace, fields, message):
    with pytest.raises(KubectlError, match=re.escape(message)):
        namespace.kubectl("create", "-f-", document=document(KERNEL_BASE | fields, KERNEL))
    assert isinstance(read_spec(KERNEL_BASE | fields, KERNEL), str)


@pytest.mark.parametrize(
    "fields",
    [
        {"kernel": {"type": "gaussian", "gamma": 1e-9, "precision": "double"}, "columns": "s3://data/rows"},
        {"kernel": {"shots": 1000, "seed": 2**53, "precision": "single"}, "simulator": {"type": "mps"}},
        {"columns": "/a/train", "volumes": [{"claimName": "a", "mountPath": "/a", "readOnly": True}]},
    ],
)
def test_a_kernel_job_is_admitted_as_written(namespace, fields):
    stored = namespace.kernels.submit("a", KERNEL_BASE | fields)["spec"]
    assert (stored, read_spec(stored, KERNEL)) == (KERNEL_BASE | fields, KERNEL.spec.parse(stored))


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_field_is_explained(namespace, kind):
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            yield from (
                [f"{path}.{name}"] if "description" not in field else undescribed(field, f"{path}.{name}")
            )

    root = definition(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    assert [*undescribed(root["spec"], "spec"), *undescribed(root["status"], "status")] == []
    assert "The most bytes in a" in namespace.kubectl("explain", f"{kind.short_name}.spec.output.shardSize")
