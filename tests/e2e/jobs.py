"""Jobs in the test cluster's `restricted` namespace."""

import io
import json

import numpy as np
from numpy.testing import assert_allclose

import qdp
from qdp.storage import open_store
from qdp_operator import names
from tests.rig.jobs import committed, features, problems, put
from tests.rig.operator import Namespace
from tests.rig.processes import eventually
from tests.rig.sample_circuit import AWKWARD
from tools.deploy import JOBS

#: Small requests let several Ray pods share two cores.
SMALL = {"resources": {"requests": {"cpu": "100m", "memory": "512Mi"}, "limits": {"cpu": 1, "memory": "3Gi"}}}
HEAD = {"resources": SMALL["resources"] | {"limits": {"cpu": 2, "memory": "4Gi"}}}
#: A core makes some tens of rows a second, which is slow enough to be interrupted.
LONG = {"method": "qiskit-zz", "reps": 100}
X = features(640, 16)
#: As slow, and with a comment that must reach the pods as it is.
CIRCUIT = f"""OPENQASM 3.0;
include "stdgates.inc";
{AWKWARD}input array[float[64], 16] θ;
qubit[16] q;
for int layer in [1:100] {{
  for int i in [0:15] {{ ry(π * θ[i] / layer) q[i]; }}
  for int i in [0:14] {{ cx q[i], q[i + 1]; }}
}}
"""
RING = """OPENQASM 3.0;
include "stdgates.inc";
input array[float[64], 100] x;
qubit[100] q;
for int layer in [1:2] {
  for int i in [0:99] { ry(x[i] / layer) q[i]; }
  for int i in [0:99] { cx q[i], q[(i + 1) % 100]; }
}
"""
PATIENCE = 300


class Jobs(Namespace):
    def __init__(self, plane, name=JOBS):
        super().__init__(plane, name, create=name != JOBS)

    def start(self, name, x=X, encoding=LONG, worker=None, **fields):
        np.save(data := io.BytesIO(), x)
        put("s3://data", f"{name}.npy", data.getvalue())
        spec = {
            "input": {"uri": f"s3://data/{name}.npy"},
            "encoding": encoding,
            "output": {"uri": f"s3://states/{name}", "shardSize": "4Mi"},
            "storage": {"endpoint": "http://minio.minio:9000", "secretName": "minio"},
            "head": HEAD,
            "workers": [{"name": "main", **SMALL, **(worker or {})}],
        }
        self.submit(name, spec | fields)

    def becomes(self, name, reason, **fields):
        def settled():
            status = self.status(name)
            return (
                status.get("reason") == reason or status.get("phase") in ("Succeeded", "Failed")
            ) and status

        status = eventually(settled, PATIENCE, 0.3)
        assert {"reason": reason, **fields}.items() <= status.items(), status["message"]
        return status

    def pods(self, role=None):
        return [
            pod
            for pod in self.items("pods")
            if role in (None, pod["metadata"]["labels"].get(names.ROLE_LABEL))
        ]

    def midway(self, name, hosts=1):
        """Waits until that many pods have finished shards, and returns the states files so far."""
        store = open_store(f"s3://states/{name}")

        def done():
            receipts = [json.loads(store.read(e.key, 9999)) for e in store.entries() if "/receipts/" in e.key]
            enough = len({receipt["worker"]["host"] for receipt in receipts}) >= hosts
            return enough and {receipt["states"]["path"] for receipt in receipts}

        return eventually(done, PATIENCE, 0.5)

    def kill(self, role, ray_job=None):
        selector = f"{names.ROLE_LABEL}={role}" + (f",{names.RAY_JOB_LABEL}={ray_job}" if ray_job else "")
        # Ray drains for 30 s on SIGTERM, which would interrupt nothing.
        self.kubectl("delete", "pod", "--grace-period=1", "--wait=false", "-l", selector)

    def finishes(self, name, done_before, x=X, encoding=LONG, **fields):
        """Checks the output, and that finished shards were not done again. Returns the hosts that made it."""
        status, uri = self.becomes(name, "Committed", **fields), f"s3://states/{name}"
        receipts = committed(uri).receipts()
        assert (problems(uri), status["manifest"]["digest"]) == ([], committed(uri).digest)
        assert done_before <= {receipt.states.path for receipt in receipts}
        assert len(qdp.open(uri)) == len(x)
        assert_allclose(qdp.open(uri)[::50], qdp.encode(x[::50], **encoding), atol=2e-6)
        return {receipt.worker.host for receipt in receipts}

    def delete_all(self):
        self.kubectl("delete", "qej,qkj,rayservices", "--all")
        eventually(lambda: not any(map(self.items, ("pods", "rayjobs", "networkpolicies"))), PATIENCE, 0.5)
