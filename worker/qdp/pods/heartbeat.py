"""Showing the operator that the driver is alive, and how far it has come."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Self

from qdp.errors import OutputError, StoreError
from qdp.format import keys
from qdp.format.reports import MAX_HEARTBEAT_BYTES, Heartbeat, Progress
from qdp.spec.handover import RELAY_MARK
from qdp.storage.base import MissingError, Store, crc64

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 5


class HeartbeatWriter:
    """Logs the driver's progress and writes its heartbeat to the store, every few seconds.

    Without a run id it only logs. A driver that ends before the first beat has written no heartbeat.
    """

    def __init__(self, store: Store, run_id: str | None, notice: Callable[[], str | None]) -> None:
        self._notice = notice
        self._store, self._key = store, run_id and keys.run(run_id)
        self._progress: Progress | None = None
        self._has_written = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="qdp-heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._thread.join()
        with contextlib.suppress(StoreError):
            self._store.delete([self._key] if self._key and self._has_written else [])

    def update(self, progress: Progress) -> None:
        self._progress = progress

    def _beat(self) -> None:
        logged = None
        while not self._stop.wait(INTERVAL_SECONDS):
            progress = self._progress
            if progress and progress != logged:
                log.info("%d of %d shards are done.", progress.shards, progress.total_shards)
                logged = progress
            if self._key:
                data = Heartbeat.now(progress, self._notice()).to_json()
                self._has_written = True
                try:
                    self._store.put(self._key, memoryview(data), crc64(data))
                except StoreError as error:
                    log.warning("Cannot write the heartbeat: %s", error)


class HeartbeatRelay:
    """Copies the heartbeat to the submitter's log, for an operator that has no means to read the output.

    A silent store says nothing about the driver. So each copy is dated no earlier than the last time that the store
    failed to answer, or than the start of the relay.
    """

    def __init__(self, store: Store, run_id: str, interval: float = INTERVAL_SECONDS) -> None:
        self._store, self._key, self._interval = store, keys.run(run_id), interval
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._copy, name="qdp-relay", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()  # The thread is not joined, since a store that hangs must not hold up the report.

    def _copy(self) -> None:
        latest, copied = Heartbeat.now(), None
        while not self._stop.is_set():
            if latest != copied:
                # In one write, since the submitter's own thread prints too.
                print(f"{RELAY_MARK}{latest.to_json().decode()}", end="", flush=True)
                copied = latest
            self._stop.wait(self._interval)
            try:
                found = Heartbeat.from_json(self._store.read(self._key, MAX_HEARTBEAT_BYTES), "")
                latest = found.model_copy(update={"time": max(found.time, latest.time)})
            except (MissingError, OutputError):
                pass
            except StoreError:
                latest = Heartbeat.now(latest.progress, latest.notice)
