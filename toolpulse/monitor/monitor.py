"""The pipeline, tied to a data folder: it loads its memory from there, and commits its results to it."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from toolpulse.alerts.outbox import enqueue
from toolpulse.calls import Call, Condition
from toolpulse.config import Settings
from toolpulse.decode.decoder import Decoder
from toolpulse.findings import Announcement, Incident
from toolpulse.monitor import checkpoint
from toolpulse.monitor.follower import follow_actions
from toolpulse.monitor.pipeline import Pipeline, PipelineState
from toolpulse.monitor.rules import load_rules
from toolpulse.probe_runs import ProbeRun
from toolpulse.store.sqlite import aliases, checkpoints, counters, incidents, journal, probes, tools
from toolpulse.store.store import Store

Write = Callable[[sqlite3.Connection], None]


@dataclass(frozen=True)
class _Commit:
    frames: dict[str, pa.Table]
    writes: list[Write]

    def change(self, db: sqlite3.Connection) -> None:
        for write in self.writes:
            write(db)


@contextmanager
def open_monitor(settings: Settings, *, sends: bool) -> Iterator["Monitor"]:
    """Holds the folder's lock. Alerts are queued only if it `sends`."""
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own would keep what it frees from numpy
    with Store(settings) as store:
        yield Monitor(settings, store, sends)


class Monitor:
    def __init__(self, settings: Settings, store: Store, sends: bool) -> None:
        self.settings, self.store, self._sends = settings, store, sends
        db, rules = store.db, load_rules(settings)
        saved = checkpoints.get(db, checkpoint.MONITOR, checkpoint.PIPELINE)
        state = checkpoint.decode(saved, PipelineState) if saved else None
        self.pipeline = Pipeline(rules, state, checkpoint.load_streams(db, rules))
        self._decoder_state = checkpoints.get(db, checkpoint.MONITOR, checkpoint.DECODER)
        self.decoder = Decoder(settings, self._decoder_state)
        self.writes: list[Write] = []  # for the next commit's transaction
        self.probe_runs: list[ProbeRun] = []  # for the next commit
        self._incidents: dict[str, Incident] = {}
        self._announcements: list[Announcement] = []
        self._unwritten: _Commit | None = None

    @property
    def has_news(self) -> bool:
        """Whether something is waiting that channels should hear at once."""
        self._collect_incidents()
        return bool(self._announcements)

    @property
    def is_stuck(self) -> bool:
        """A commit has failed, and must succeed before anything more is taken in."""
        return self._unwritten is not None

    @property
    def has_changes(self) -> bool:
        pipeline = self.pipeline
        self._collect_incidents()
        pipeline.counts += self.decoder.take_counts()
        waiting = (self.writes, self._incidents, pipeline.counts, pipeline.journal, pipeline.rows.calls)
        changed = any(stream.changed for stream in pipeline.streams.values())
        return any(waiting) or changed or bool(self.probe_runs)

    def ingest(self, items: Sequence[Call | Condition]) -> None:
        self._follow_aliases(items)
        self.pipeline.ingest(items, time.time())

    def follow_actions(self) -> bool:
        """Carry out what people have asked for since the last time. True if there was anything."""
        self._collect_incidents()
        return follow_actions(self.store.db, self.pipeline, self.decoder, self.writes)

    def commit(self) -> None:
        """Store everything so far, or nothing. After a StoreError, calling it again tries the same again."""
        self._unwritten = self._unwritten or self._prepare()
        self.store.commit(self._unwritten.frames, self._unwritten.change)
        self._unwritten = None

    def _follow_aliases(self, items: Sequence[Call | Condition]) -> None:
        """A learned template replaces the tools that it covers, which must not look like their silence."""
        for old, new in self.decoder.take_aliases():
            self.writes.append(partial(aliases.add_tool, old=old, new=new))
            for item in items:
                if item.tool == old:
                    item.tool = new
            self.pipeline.merge(old, new)

    def _collect_incidents(self) -> None:
        changed, announcements = self.pipeline.book.take_changes()
        self._incidents |= {incident.id: incident for incident in changed}
        self._announcements += announcements

    def _prepare(self) -> _Commit:
        pipeline = self.pipeline
        streams = [stream for _, stream in sorted(pipeline.streams.items()) if stream.changed]
        for stream in streams:
            stream.watch.refresh_findings()
        pipeline.file_reports()
        self._collect_incidents()
        blobs, field_aliases = {}, []
        for stream in streams:
            key = (stream.tool, stream.environment)
            field_aliases += [(*key, *alias) for alias in stream.take_field_aliases()]
            stream.flush(pipeline.rows)
            blobs[checkpoint.namespace(*key)], stream.changed = checkpoint.take_changes(stream), False
        blobs[checkpoint.MONITOR] = {checkpoint.PIPELINE: checkpoint.encode(pipeline.state)}
        if (decoder_state := self.decoder.dump()) != self._decoder_state:
            blobs[checkpoint.MONITOR][checkpoint.DECODER] = self._decoder_state = decoder_state
        statuses = [stream.status() for stream in streams]
        counts, reports, removed = (
            pipeline.counts + self.decoder.take_counts(),
            pipeline.journal,
            pipeline.removed,
        )
        changed, announcements = list(self._incidents.values()), self._announcements
        # A dry run keeps quiet about what it finds, but must still take back an alert that is out.
        announcements = [news for news in announcements if self._sends or news.action == "resolve"]

        probe_runs, self.probe_runs = self.probe_runs, []

        def write(db: sqlite3.Connection) -> None:
            for tool, environment in removed:
                checkpoints.delete_namespace(db, checkpoint.namespace(tool, environment))
                tools.delete(db, tool, environment)
            for space, changes in blobs.items():
                checkpoint.write(db, space, changes)
            for alias in field_aliases:
                aliases.add_field(db, *alias)
            for incident in changed:
                incidents.save(db, incident)
            for (name, label), amount in counts.items():
                counters.add(db, name, amount, label)
            tools.save(db, statuses)
            journal.append(db, reports)
            probes.add_runs(db, probe_runs)
            enqueue(db, announcements, self.settings)

        commit = _Commit(pipeline.rows.take_frames() | probes.frames(probe_runs), [write, *self.writes])
        self.writes, self._incidents, self._announcements = [], {}, []
        pipeline.journal, pipeline.removed = [], []
        pipeline.counts.clear()
        return commit
