"""`qdp serve`, over real HTTP."""

import asyncio
import contextlib
import io
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp.cluster.serve.application import Encoder
from qdp.cluster.serve.settings import Settings
from qdp.engines.cpu.engine import CpuEngine
from qdp.errors import InputError
from tests.circuits.reference import local_sequence
from tests.cluster.sockets import listening_addresses
from tests.rig import sample_circuit
from tests.rig.http import ask, npy, states_in
from tests.rig.jobs import QDP, STEPS, cli, encoded, features, save
from tests.rig.processes import eventually, free_ports, running

X = features(60, 5)
X[4, 2] = np.nan
NAMES = list("abcde")


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    source = save(folder / "in.parquet", dict(zip(NAMES, X.T, strict=True)))
    return encoded(source, folder / "out", "qiskit-zz", steps=[{"type": "fill"}, *STEPS])


@pytest.fixture(scope="module")
def service(ds, tmp_path_factory):
    [port], log = free_ports(1), tmp_path_factory.mktemp("serve") / "log"
    limits = ["--max-rows", 70, "--max-request-size", "16Ki", "--max-response-size", "20Ki"]
    limits += ["--max-read-seconds", 10]
    with running([*QDP, "serve", ds.uri, "--port", port, *limits], log) as process:
        eventually(lambda: "Serving" in log.read_text() or process.poll() is not None, 300)
        assert process.poll() is None, log.read_text()
        yield SimpleNamespace(process=process, port=port, log=log)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(120), "Traceback" in log.read_text()) == (0, False), log.read_text()
        eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))


@pytest.fixture(scope="module")
def url(service):
    return f"http://127.0.0.1:{service.port}"


def test_nothing_listens_beyond_loopback(service):
    assert listening_addresses(service.process) == {"127.0.0.1"}
    assert "other machines" not in service.log.read_text()


def test_stalled_uploads_are_given_up(service, url):
    with contextlib.ExitStack() as stack:
        stalled = [HTTPConnection("127.0.0.1", service.port, timeout=90) for _ in range(32)]
        for connection in stalled:
            stack.callback(connection.close)
            connection.request("POST", "/encode", b"[[1, ", {"Content-Length": "100"})
        with ThreadPoolExecutor(1) as pool:
            behind = pool.submit(ask, f"{url}/encode", npy(X[:1]))
            for connection in stalled:
                reply = connection.getresponse()
                assert (reply.status, "maxReadSeconds" in json.load(reply)["error"]) == (408, True)
                assert reply.will_close
            assert behind.result()[0] == 200


def test_it_returns_what_the_job_stored(url, ds):
    assert_array_equal(ask(f"{url}/encode", npy(X))[1], ds[:], strict=True)
    assert_array_equal(ask(f"{url}/encode", npy(X[7].astype(">f8")))[1], ds[7:8])
    lists = [[None if np.isnan(value) else value for value in row] for row in X[:9].tolist()]
    named = [dict(zip(NAMES[::-1], row[::-1], strict=True), note="text") for row in lists]
    for body in (lists, {"rows": lists}, {"rows": named}):
        assert_array_equal(states_in(ask(f"{url}/encode", body)[1]), ds[:9], strict=True)
    assert_array_equal(ask(f"{url}/encode", lists, Accept="application/x-npy")[1], ds[:9])
    about = ask(url)[1]
    assert (about["features"], about["qubits"], about["manifest"]) == (NAMES, 3, ds.output.digest)


def test_concurrent_requests_get_their_own_rows_and_errors(url, ds):
    def one(n):
        return ask(f"{url}/encode", npy(X[n : n + 1 + n % 3] + (np.inf if n % 5 == 0 else 0)))

    with ThreadPoolExecutor(20) as pool:
        for n, (status, reply) in enumerate(pool.map(one, range(50))):
            assert status == (422 if n % 5 == 0 else 200)
            assert status == 422 or np.array_equal(reply, ds[n : n + 1 + n % 3])


@pytest.fixture(scope="module")
def in_replica():
    """Runs a coroutine as a replica would. Serve's queue of batches stays bound to the first loop that uses it."""
    replica = SimpleNamespace(_deployment_config=SimpleNamespace(max_ongoing_requests=32))
    with asyncio.Runner() as runner, pytest.MonkeyPatch.context() as patch:
        patch.setattr("ray.serve.get_replica_context", lambda: replica)
        yield runner.run


def test_requests_that_come_together_are_encoded_in_one_call(ds, in_replica, monkeypatch):
    encoder, calls = Encoder(Settings(uri=ds.uri, device="cpu")), []
    encode = CpuEngine.encode
    monkeypatch.setattr(
        CpuEngine, "encode", lambda self, x, *rest: calls.append(len(x)) or encode(self, x, *rest)
    )

    async def together():
        return await asyncio.gather(
            *(encoder.encode_together(ds.preparer.prepare(X[n : n + 2])) for n in range(0, 16, 2))
        )

    assert_array_equal(np.concatenate(in_replica(together())), ds[:16])
    assert calls == [16]


def test_a_circuit_is_served_although_it_refuses_the_warm_up_row(tmp_path, in_replica):
    circuit = qdp.Circuit.from_qasm(sample_circuit.QASM + "rz(0 * log(1 - θ[0])) q[0];")
    ds = encoded(save(tmp_path / "in.parquet", {"x": sample_circuit.X}), tmp_path / "out", circuit)
    with pytest.raises(InputError, match=r"column x\[0\]: 1 makes an angle"):
        ds.encode(np.ones(3))
    encoder = Encoder(Settings(uri=ds.uri, device="cpu"))
    made = in_replica(encoder.encode_together(ds.preparer.prepare(sample_circuit.X)))
    assert_allclose(made, sample_circuit.states(), atol=1e-6)


def test_measurements_are_served(tmp_path, in_replica):
    x, circuit = sample_circuit.X[:4], qdp.Circuit(local_sequence(0, 34, 20, scale=0.002))
    fields = {
        "measure": {"observables": ["Z0", "X16 X17"], "shots": 500},
        "simulator": {"type": "mps", "maxBond": 5, "tolerance": 0.01},
    }
    ds = encoded(save(tmp_path / "in.parquet", {"x": x}), tmp_path / "out", circuit, **fields)
    app = Encoder(Settings(uri=ds.uri, device="cpu")).__serve_build_asgi_app__()

    async def request(method, path, body=b""):
        sent, scope = [], {"type": "http", "method": method, "path": path, "headers": [], "query_string": b""}

        async def receive():
            return {"type": "http.request", "body": body}

        async def send(message):
            sent.append(message)

        await app(scope, receive, send)
        return sent[0]["status"], dict(sent[0]["headers"]), sent[1]["body"]

    async def together():
        bodies = json.dumps(x.tolist()).encode(), npy(x), npy(x * 3000)
        return await asyncio.gather(
            request("GET", "/"), *(request("POST", "/encode", body) for body in bodies)
        )

    about, as_json, as_npy, bad = in_replica(together())
    assert json.loads(about[2])["observables"] == json.loads(as_json[2])["observables"] == ["Z0", "X16 X17"]
    assert_array_equal(np.float32(json.loads(as_json[2])["values"]), ds.encode(x), strict=True)
    assert_array_equal(np.load(io.BytesIO(as_npy[2])), ds.encode(x), strict=True)
    assert json.loads(as_json[2])["truncation"] == ds.rows()["_truncation"].to_pylist()
    assert 0 < float(as_npy[1][b"qdp-truncation"]) == ds.manifest.truncation
    assert (bad[0], b"row 0: its matrix product state" in bad[2]) == (422, True)


CASES = {
    "empty": (b"", 400, "not valid JSON"),
    "cut JSON": (b'{"rows": [[1', 400, "not valid JSON"),
    "deep JSON": (b"[" * 9000, 400, "not valid JSON"),
    "wrong key": ({"data": [[1]]}, 400, "no list of rows"),
    "flat": ([1, 2, 3, 4, 5], 400, "no list of rows"),
    "no rows": ({"rows": []}, 400, "no rows"),
    "cut npy": (npy(X)[:-8], 400, "2,392 bytes of data"),
    "lying npy": (
        npy(X).replace(b"(60, 5), }        ", b"(9999999999, 5), }"),
        400,
        "is not (9999999999, 5)",
    ),
    "cut header": (npy(X)[:30], 400, "header is damaged"),
    "many rows": (npy(np.ones((71, 5))), 413, "the limit is 70"),
    "large": (npy(np.ones((1, 4000))), 413, "maxRequestSize"),
    "large in chunks": (iter([b" " * 9000] * 2), 413, "maxRequestSize"),
    "large reply": ([[1] * 5] * 60, 413, "ask for .npy"),
    "CSV": (b"1,2,3,4,5", 415, "neither JSON nor .npy"),
    "pickle": (npy(np.array([{}]), allow_pickle=True), 422, "must hold numbers"),
    "narrow": ([[1, 2]], 422, "has 2 features"),
    "ragged": ([[1] * 5, [1] * 4], 422, "row 1: it has 4 features"),
    "nested": ([[[1] * 5]], 422, "its shape is (1, 1, 5)"),
    "text": ([[1, 2, "3", 4, 5]], 422, "row 0, column 2: '3' is text"),
    "huge": ([[1, 2, 10**400, 4, 5]], 422, "row 0, column 2"),
    "infinite": (b"[[1, 2, 3, 1e999, 5]]", 422, "row 0, column d: infinity"),
    "complex": (npy(X * 1j), 422, "complex"),
    "no field": ([{"a": 1}], 422, "row 0 has no field 'b'"),
    "text field": ([dict.fromkeys(NAMES, "\ud800")], 422, "column 'a'"),
    "list field": ([dict.fromkeys(NAMES, (1, 2))], 422, "row 0, column a: wrong width"),
    "mixed": ([[1] * 5, {"a": 1}], 422, "row 1"),
}


@pytest.mark.parametrize(("body", "status", "message"), CASES.values(), ids=CASES)
def test_a_bad_request_is_told_why(url, body, status, message):
    got, reply = ask(f"{url}/encode", body)
    assert (got, message in reply["error"]) == (status, True), reply


def test_other_routes_and_a_taken_port(url, ds):
    assert (ask(f"{url}/encode")[0], ask(url, b"[]")[0], ask(f"{url}/other")[0]) == (405, 405, 404)
    assert "Cannot listen" in cli("serve", ds.uri, "--port", url.rpartition(":")[2], status=2).stderr
