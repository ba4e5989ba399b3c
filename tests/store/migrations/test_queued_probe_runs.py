import sqlite3
import tarfile
import time
from contextlib import closing

import pytest

from tests.support.demo import rows
from tests.support.programs import ROOT
from tests.support.releases import QUEUED_RUN, queue_probe_run
from toolpulse.config import Settings
from toolpulse.store import state
from toolpulse.store.sqlite import probes
from toolpulse.store.store import Store


def test_a_queued_run_is_stored_once_even_if_an_upgrade_fails_first(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/releases/format-1/backup.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "state.sqlite", isolation_level=None)) as db:
        queue_probe_run(db, time.time())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(state, "MIGRATIONS", [*state.MIGRATIONS, [lambda db, layout: 1 / 0]])
        state.connect(tmp_path)
    with Store(Settings(data_dir=tmp_path)) as store:
        assert [run.id for run in probes.latest_runs(store.db, "probe:a/b", "default")] == [QUEUED_RUN]
    stored = rows(tmp_path, "SELECT id, tool, attempts, checks ->> '$[0].got' FROM probe_runs")
    assert stored == [(QUEUED_RUN, "probe:a/b", ["passed"], "é")]
