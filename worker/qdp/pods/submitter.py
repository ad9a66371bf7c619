"""Submits the driver to Ray once, polls it, and leaves a report as its termination message.

KubeRay's own submitter follows the log stream, and fails a healthy job when that drops. This one holds no
connection open. It exits 0 whatever became of the driver, or Kubernetes would run it again.
"""

import contextlib
import json
import os
import shlex
import time
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tenacity
import urllib3

from qdp.errors import QdpError, printable
from qdp.format.committed import Committed
from qdp.format.reports import ManifestSummary, Report
from qdp.pods.heartbeat import HeartbeatRelay
from qdp.spec.handover import DRIVER_COMMAND, RELAY_VARIABLE, VARIABLE, Handover
from qdp.spec.job_file import AnySpec
from qdp.storage import Connection, open_store

_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
_LOG_TAIL = 20_000
_RESULT_MARK, _ADDED_MARK = "qdp-result: ", "qdp-added-rows: "


class Submitter:
    def __init__(
        self, address: str, token: str | None, submission_id: str, *, poll: float = 2, patience: float = 120
    ) -> None:
        """The head counts as lost after `patience` seconds without an answer."""
        self._id, self._poll, self._patience = submission_id, poll, patience
        self._jobs = f"http://{address.removeprefix('http://')}/api/jobs/"
        self._headers, self._job = (
            {"Authorization": f"Bearer {token}"} if token else {},
            quote(submission_id, safe=""),
        )
        self._report = partial(Report, submission_id=submission_id, outcome="exited")

    def run(self, entrypoint: str, spec: AnySpec) -> Report:
        submitted, answered, lost = False, time.monotonic(), partial(self._report, outcome="head-lost")
        while True:
            try:
                if job := self._request("GET", self._job):
                    submitted = True
                    if job["status"] in _ENDED:
                        return self._conclude(job, spec)
                elif submitted:
                    return lost(message="The Ray head was replaced, and the job was lost with it.")
                else:
                    # If the reply is lost, the next poll finds the job. Ray refuses a second one of the same id.
                    submission = {"entrypoint": entrypoint, "submission_id": self._id}
                    submitted = bool(self._request("POST", "", submission))
                answered = time.monotonic()
            except (urllib3.exceptions.HTTPError, ValueError) as error:
                print(printable(f"No answer from the Ray head: {error}"), flush=True)
                if time.monotonic() - answered > self._patience:
                    return lost(message=f"No answer from the Ray head for {self._patience:g} s: {error}")
            time.sleep(self._poll)

    def _conclude(self, job: dict[str, Any], spec: AnySpec) -> Report:
        # The Ray cluster is about to go, so this pod's log is the only place where the driver's log will
        # last.
        log = (self._request("GET", f"{self._job}/logs") or {}).get("logs", "")
        print(*map(printable, log[-_LOG_TAIL:].splitlines()), sep="\n", flush=True)
        if job["status"] == "SUCCEEDED":
            return self._read_back(spec, _added_rows_in(log))
        status, message = job.get("driver_exit_code"), _message_in(log)
        if message is None:
            # The exit status did not come from our driver's code, so it must not pass for one that ends
            # retries.
            detail = job.get("error_type") or job["status"]
            status, message = 1, f"The driver ended without a result ({detail}, exit status {status})."
        return self._report(exit_status=status or 1, message=message)

    def _read_back(self, spec: AnySpec, added_rows: int | None) -> Report:
        @tenacity.retry(
            stop=tenacity.stop_after_attempt(5), wait=tenacity.wait_incrementing(0, self._poll), reraise=True
        )
        def read() -> ManifestSummary:
            output = Committed.require(open_store(spec.output.uri, Connection.of(spec)))
            output.check_identity(spec.identity())
            return ManifestSummary.of(output)

        try:
            return self._report(exit_status=0, manifest=read(), added_rows=added_rows)
        except QdpError as error:
            return self._report(
                exit_status=0, message=f"The driver succeeded, but its manifest cannot be read back: {error}"
            )

    def _request(self, method: str, path: str, body: object = None) -> dict[str, Any] | None:
        """Call Ray's Jobs API, and return its reply, or None if a GET is answered with 404.

        Ray's own client is not used, since it has no timeouts and would load all of Ray.
        """
        with urllib3.PoolManager(headers=self._headers, timeout=30, retries=False) as http:
            reply = http.request(method, self._jobs + path, json=body)
        if reply.status == 404 and method == "GET":
            return None
        if reply.status != 200:
            raise urllib3.exceptions.HTTPError(f"HTTP {reply.status}")
        return dict(reply.json())


def result_line(message: str) -> str:
    """Return the last line that a failed driver prints, by which its message reaches the submitter."""
    return _RESULT_MARK + json.dumps(message)


def added_rows_line(rows: int) -> str:
    """Return the last line that a successful driver prints, which tells the submitter the rows added."""
    return f"{_ADDED_MARK}{rows}"


def _message_in(log: str) -> str | None:
    try:
        return str(json.loads(_after_last(_RESULT_MARK, log)))
    except ValueError:
        return None


def _added_rows_in(log: str) -> int | None:
    return int(text) if (text := _after_last(_ADDED_MARK, log)).isdecimal() else None


def _after_last(mark: str, log: str) -> str:
    return next((line.removeprefix(mark) for line in reversed(log.split("\n")) if line.startswith(mark)), "")


def main() -> None:
    environment = os.environ
    handover = Handover.parse(json.loads(environment[VARIABLE]))
    submitter = Submitter(
        environment["RAY_DASHBOARD_ADDRESS"],
        environment.get("RAY_AUTH_TOKEN"),
        environment["RAY_JOB_SUBMISSION_ID"],
    )
    with contextlib.ExitStack() as stack:
        if handover.run_id and environment.get(RELAY_VARIABLE):
            with contextlib.suppress(QdpError):  # The driver meets the same fault, and the report has it.
                store = open_store(handover.spec.output.uri, Connection.of(handover.spec))
                stack.enter_context(HeartbeatRelay(store, handover.run_id))
        report = submitter.run(shlex.join(DRIVER_COMMAND), handover.spec).as_termination_message()
    print(report.decode(), end="")
    Path(environment.get("QDP_TERMINATION_LOG", "/dev/termination-log")).write_bytes(report)


if __name__ == "__main__":
    main()
