import contextlib
import types

import pytest


@pytest.fixture(autouse=True)
def nothing_waits_and_nothing_else_has_a_thread(monkeypatch):
    inline = contextlib.nullcontext(types.SimpleNamespace(map=map))
    for module in ("commit", "sweep"):
        monkeypatch.setattr(f"qdp.format.{module}.ThreadPoolExecutor", lambda _: inline)
    monkeypatch.setattr("qdp.format.commit.time", types.SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setattr("qdp.runner.retry.FIRST_WAIT", 0)
    monkeypatch.setattr("qdp.runner.scheduler.REVIEW_SECONDS", 0)
    monkeypatch.setattr("qdp.format.writer.MIN_PART", 128)
