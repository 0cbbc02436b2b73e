import json
import os
import sys
from contextlib import ExitStack, closing, nullcontext
from functools import cache
from pathlib import Path

import pytest

from draftwise.cli.local import LocalService
from draftwise.store.store import Store


class FakeEngine:
    def __init__(self, directory, monkeypatch):
        self._events_path, self._monkeypatch = directory / "events.jsonl", monkeypatch
        self._events_path.touch()
        monkeypatch.setenv("FAKE_ENGINE_EVENTS", str(self._events_path))
        source = Path(__file__).with_name("fake_engine.py").read_text(encoding="utf-8")
        (bin_directory := directory / "bin").mkdir()
        for name in ("vllm", "trtllm-serve", "python", "python3"):
            (bin_directory / name).write_text(f"#!{sys.executable} -IS\n{source}", encoding="utf-8")
            (bin_directory / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{bin_directory}{os.pathsep}{os.environ['PATH']}")

    def set_failures(self, failures):
        """Make a server fail in the given mode if its arguments match the regular expression."""
        self._monkeypatch.setenv("FAKE_ENGINE_FAILURES", json.dumps(failures))

    def read_events(self, kind):
        events = map(json.loads, self._events_path.read_text().splitlines())
        return [event for event in events if event["kind"] == kind]

    @property
    def live_pids(self):
        started = self.read_events("server") + self.read_events("client")
        pids = [event[key] for event in started for key in ("pid", "worker") if key in event]
        return [pid for pid in pids if Path(f"/proc/{pid}").exists()]


@pytest.fixture
def engine(monkeypatch, tmp_path, database_url):
    """Put the fake engine on PATH, and assert afterwards that none of its processes is left."""
    if sys.platform != "linux":
        pytest.skip("Tuning is tested on Linux, where the engines run.")
    monkeypatch.setenv("DRAFTWISE_DATABASE_URL", database_url)
    monkeypatch.setattr("draftwise.cli.tune.processes.GRACE_PERIOD_S", 0.1)
    monkeypatch.chdir(tmp_path)
    Path("prompts.txt").write_text("".join(f"Question {n}?\n" for n in range(40)))
    fake_engine = FakeEngine(tmp_path, monkeypatch)
    with ExitStack() as stack:
        # A tuning opens the database for every request, which would be most of a test's time.
        store = cache(lambda: stack.enter_context(closing(Store(database_url))))
        monkeypatch.setattr(LocalService, "_open_store", lambda _: nullcontext(store()))
        yield fake_engine
    assert fake_engine.live_pids == []
