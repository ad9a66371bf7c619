"""Runs a job once for each of its fsyncs or S3 requests, and kills it with SIGKILL right after that one.

Usage: python -m tests.rig.doomed SPEC_AS_JSON [START]. Run N writes to <output>/N, which begins as a copy of the
output START if that is given. Prints how many runs there were.
"""

import itertools
import json
import os
import signal
import sys

from botocore.endpoint import Endpoint

import qdp
from qdp.format.committed import Committed
from qdp.storage import open_store
from tests.rig.jobs import put


def fatal_after(calls, owner, name, count):
    real = getattr(owner, name)

    def call(*arguments):
        result = real(*arguments)
        if next(count) == calls:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, call)


def survives(spec, calls):
    if not (child := os.fork()):
        count = itertools.count()
        fatal_after(calls, os, "fsync", count)
        fatal_after(calls, Endpoint, "_send", count)
        qdp.run(spec, device="cpu")
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0


def newest(output):
    return (found := Committed.find(open_store(output))) and found.digest


if __name__ == "__main__":
    spec = json.loads(sys.argv[1])
    root, calls, killed_after_commit = spec["output"]["uri"], 0, False
    spec["output"]["uri"] = f"{root}/warm-up"
    qdp.run(spec, device="cpu")
    for run in range(200):
        spec["output"]["uri"] = output = f"{root}/{run}"
        for start in map(open_store, sys.argv[2:]):
            for entry in start.entries():
                put(output, entry.key, start.read(entry.key, entry.size))
        before = newest(output)
        if not survives(spec, calls):
            calls, killed_after_commit = calls + 1, newest(output) != before
        elif killed_after_commit:
            break
        else:  # Threads race to make folders, so the number of calls varies a little.
            calls -= 1
    print(run)
