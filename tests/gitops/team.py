"""A team's namespace, bucket and Git repository. There is no KubeRay, so a test does each attempt's work."""

import contextlib
import http.server
import os
import subprocess
import threading
import time

import yaml

import qdp
from qdp_operator.kinds import KERNEL
from tests.deploy.installs import MANIFESTS
from tests.rig.jobs import job, put, save
from tests.rig.operator import operator
from tests.rig.processes import eventually

GIT = {"PATH": os.defpath, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@contextlib.contextmanager
def git_server(root):
    """Git's own HTTP backend, for the repositories in that folder. It serves their archives too."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.endswith(".tar.gz"):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + (root / self.path.lstrip("/")).read_bytes())
                return
            path, _, query = self.path.partition("?")
            request = {
                "GIT_PROJECT_ROOT": str(root),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = subprocess.check_output(["git", "http-backend"], input=body, env=GIT | request)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def documents(path):
    return list(yaml.safe_load_all((MANIFESTS / path).read_text()))


def examples():
    return [item for path in sorted((MANIFESTS / "examples").glob("*.yaml")) for item in documents(path)]


def without_nulls(fields):
    """Server-side apply refuses a null, which `job` gives for each field that is not set."""
    if not isinstance(fields, dict):
        return fields
    return {name: without_nulls(value) for name, value in fields.items() if value is not None}


def resource(jobs, name, spec, **metadata):
    header = {"apiVersion": "qdp-encode.dev/v1alpha1", "kind": jobs.kind.name}
    return header | {"metadata": {"name": name, **metadata}, "spec": without_nulls(spec)}


def stays(probe, wanted, seconds=5):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert (found := probe()) == wanted, found
        time.sleep(0.1)


def becomes(probe, wanted, seconds=120):
    deadline = time.monotonic() + seconds
    while (found := probe()) != wanted:
        assert time.monotonic() < deadline, f"wanted {wanted}, got {found}"
        time.sleep(0.2)


class Team:
    def __init__(self, namespace, bucket, endpoint, folder, git_url):
        self.namespace, self.bucket, self.endpoint, self.folder = namespace, bucket, endpoint, folder
        self.repository, self.url, self.revision = folder / "data-sets", f"{git_url}/data-sets/.git", None
        (self.repository / "jobs").mkdir(parents=True)
        self.git("init", "--initial-branch=main")
        self._kubeconfig = namespace.grant()
        namespace.secret()
        put(
            bucket,
            "in/a.parquet",
            save(folder / "a.parquet", {"a": [1.0, 3.0], "b": [2.0, 1.0]}).read_bytes(),
        )
        qdp.run(job(f"{bucket}/in", f"{bucket}/states"))

    def git(self, *arguments):
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *author, *arguments], cwd=self.repository, env=GIT, text=True)

    def commit(self, *resources):
        """These become all that the folder of jobs holds."""
        (self.repository / "jobs/jobs.yaml").write_text(yaml.safe_dump_all(resources))
        self.git("add", ".")
        self.git("commit", "--allow-empty", "--message=Change the jobs")
        self.revision = self.git("rev-parse", "HEAD").strip()

    def operator(self):
        flags = ("--allow-endpoint", self.endpoint, "--poll-seconds", "1", "--store-seconds", "2")
        return operator(self.namespace, self._kubeconfig, self.folder / "operator.log", *flags)

    def spec(self, jobs, output="out", **fields):
        if jobs.kind is KERNEL:
            base = {"rows": f"{self.bucket}/states", "output": {"uri": f"{self.bucket}/{output}"}}
        else:
            base = job(f"{self.bucket}/in", f"{self.bucket}/{output}")
        return base | {"storage": {"endpoint": self.endpoint, "secretName": "keys"}} | fields

    def conflicting(self, jobs):
        """It would make something else where rows are committed."""
        qdp.run(job(f"{self.bucket}/in", f"{self.bucket}/taken", "angle"))
        return self.spec(jobs, "taken")


def starts(jobs, name, attempt=1):
    eventually(lambda: jobs.job(name), 120)
    jobs.kuberay_says(ray_job := jobs.ray_job(name, attempt), "Running")
    jobs.reaches(name, "Encoding", attempt=attempt)
    return ray_job
