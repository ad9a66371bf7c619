"""Looks for crashes at exit, in programs that end while a library's threads may still be at work.

Usage: python -m tests.exits [ROUNDS]. Each program is a fork of this process, which saves it the imports, and it
ends through Python's own shutdown.
"""

import collections
import faulthandler
import multiprocessing
import os
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import qdp
from qdp.errors import InputError
from tests.rig.jobs import features, job

FILES = ("a.parquet", "a.arrow", "stream.arrow", "a.csv", "a.tsv.gz", "a.jsonl", "a.h5")
SHARD_BYTES = 1 << 17
#: Keeps iterators alive until the interpreter ends.
HELD = []


def write_inputs(folder):
    from tests.rig.formats import saved

    for name in FILES:
        saved(folder, name, features(1000, 6))


def run_a_job(source, output):
    qdp.run(job(source, output, "angle", shard_size=SHARD_BYTES, keep=["id"]), device="cpu")


def fail_a_job(source, output):
    with suppress(InputError):
        qdp.run(job(source, output, "basis", shard_size=SHARD_BYTES, keep=["id"]), device="cpu")
        sys.exit("Rows that are not bits were encoded.")


def read_one_batch(source, _):
    loader = qdp.QuantumDataLoader(num_qubits=6, encoding_method="angle")
    HELD.append(iter(loader.source_file(str(source), features="p*" if "sv" in source.name else "x")))
    next(HELD[-1])


def leave_an_epoch(stored, _):
    HELD.append(iter(qdp.open(stored).batches(10, shuffle=True, window_bytes=1 << 16)))
    next(HELD[-1])


def encode_in_a_daemon(_):
    def work():
        with suppress(RuntimeError):  # No thread pool takes work once Python is ending.
            while True:
                qdp.encode(features(64, 14), "qiskit-zz")
                started.set()

    started = threading.Event()
    threading.Thread(target=work, daemon=True).start()
    started.wait()


def main(rounds):
    faulthandler.enable()
    folder = Path(tempfile.mkdtemp())
    (writer := multiprocessing.Process(target=write_inputs, args=(folder,))).start()
    writer.join()
    qdp.encode(features(1, 14), "qiskit-zz")
    programs = {
        "encode_in_a_daemon": encode_in_a_daemon,
        "leave_an_epoch": partial(leave_an_epoch, folder / f"{FILES[0]}.out"),
    }
    for name in FILES:
        run_a_job(folder / name, folder / f"{name}.out")
        for work in (run_a_job, fail_a_job, read_one_batch):
            programs[f"{work.__name__}, {name}"] = partial(work, folder / name)
    crashes = collections.Counter()
    for number, name in enumerate(list(programs) * rounds):
        if not (child := os.fork()):
            programs[name](folder / f"out-{number}")
            return
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            crashes[f"{name}: status {status}"] += 1
    shutil.rmtree(folder)
    print(f"{crashes.total()} of {len(programs) * rounds} programs did not end cleanly.")
    if crashes:
        sys.exit("\n".join(f"{count} of {rounds}: {what}" for what, count in crashes.items()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 25)
