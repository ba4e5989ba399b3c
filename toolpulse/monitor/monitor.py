"""The pipeline, tied to a data folder: it loads its memory from there, and commits its changes to it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from toolpulse.alerts.outbox import Outbox
from toolpulse.calls import Call, Condition
from toolpulse.config import Settings
from toolpulse.decode.decoder import Decoder
from toolpulse.monitor import actions, checkpoint
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.commit import Commit, Write, prepare
from toolpulse.monitor.pipeline import Pipeline, PipelineState
from toolpulse.monitor.rules import Rules, load_rules
from toolpulse.monitor.shielding import publishing
from toolpulse.monitor.wrapped_spans import WrappedTools
from toolpulse.store import purge
from toolpulse.store.sqlite import actions as action_log
from toolpulse.store.sqlite import aliases, checkpoints, tools
from toolpulse.store.store import Store


@contextmanager
def open_monitor(settings: Settings, *, sends: bool, defers_views: bool = False) -> Iterator["Monitor"]:
    """Holds the folder's lock. Unless it `sends`, it opens no alert, and only follows those that are out."""
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own would keep what it frees from numpy
    with Store(settings, defers_views=defers_views) as store:
        yield Monitor(settings, store, sends)


class Monitor:
    def __init__(self, settings: Settings, store: Store, sends: bool) -> None:
        self.settings, self.store, self._outbox = settings, store, Outbox(settings, opens_alerts=sends)
        db, rules = store.db, load_rules(settings)
        saved = checkpoints.get(db, checkpoint.MONITOR, checkpoint.PIPELINE)
        state = checkpoint.decode(saved, PipelineState) if saved else None
        self.pipeline = Pipeline(rules, state, checkpoint.load_tools(db, rules))
        self._rulebook = publishing.Rulebook(self.pipeline)
        self._wrapped = WrappedTools(self.pipeline)
        self._decoder_state = checkpoints.get(db, checkpoint.MONITOR, checkpoint.DECODER)
        self.decoder = Decoder(settings, self._decoder_state)
        # What the next commit will store. The rules and the mutes may have changed since the last one.
        self.changes = actions.review(db, self.pipeline)
        for status in tools.load_all(db):
            tool = self.pipeline.tools.get((status.tool, status.environment))
            if tool and tool.has_new_rules(status):
                self.changes.tools.add(tool.key)
        self.writes: list[Write] = []
        self._unwritten: Commit | None = None

    @property
    def has_news(self) -> bool:
        """Whether a finding has opened, risen or ended that channels may have to hear of, or a rule
        changed."""
        if self._rulebook.is_outdated:
            return True
        rule = self.pipeline.rules.policy.severity
        return any(rule(report.finding) in ("page", "warning") for report in self.changes.reports)

    @property
    def is_stuck(self) -> bool:
        """A commit has failed, and must succeed before anything more is taken in."""
        return self._unwritten is not None

    @property
    def has_changes(self) -> bool:
        self.changes.counts.update(self.decoder.take_counts())
        return bool(self.changes or self.writes)

    def ingest(self, items: Sequence[Call | Condition]) -> None:
        self._follow_aliases(items)
        self.changes.add(self._wrapped.relearn(items))
        self.changes.add(self.pipeline.ingest(items, time.time()))

    def follow_rules(self, rules: Rules) -> None:
        self.changes.add(self.pipeline.follow(rules))
        self.changes.add(actions.review(self.store.db, self.pipeline))

    def follow_actions(self) -> bool:
        """Carry out what people have asked for since the last time. True if there was anything."""
        news = action_log.since(self.store.db, self.pipeline.state.last_action)
        for action in news:
            self.changes.add(actions.apply(action, self.store.db, self.pipeline, self.changes.reports))
            if action.action == purge.ACTION and purge.is_whole(action):
                for name in purge.Selection.of(action).names:
                    self.decoder.forget(name)
        return bool(news)

    def commit(self) -> None:
        """Store everything so far, or nothing. After a StoreError, calling it again tries the same again."""
        self._unwritten = self._unwritten or self._prepare()
        self.store.commit(self._unwritten.frames, self._unwritten.write)
        self._unwritten = None
        pa.system_memory_pool().release_unused()  # a commit's buffers, which the C library would keep
        self.publish_shield()

    def publish_shield(self) -> None:
        """Rules expire unless this is done again now and then."""
        publishing.publish(self.store.db, self.settings)

    def _follow_aliases(self, items: Sequence[Call | Condition]) -> None:
        """A learned template replaces the tools that it covers, which must not look like their silence."""
        for old, new in self.decoder.take_aliases():
            self.writes.append(partial(aliases.add_tool, old=old, new=new))
            for item in items:
                if item.tool == old:
                    item.tool = new
            self.changes.add(self.pipeline.merge(old, new))

    def _prepare(self) -> Commit:
        changes, writes, self.changes, self.writes = self.changes, self.writes, Changes(), []
        writes += self._rulebook.refresh(changes)
        changes.counts.update(self.decoder.take_counts())
        if (state := self.decoder.dump()) != self._decoder_state:
            self._decoder_state = state
            writes.append(
                partial(checkpoints.put, namespace=checkpoint.MONITOR, key=checkpoint.DECODER, value=state)
            )
        return prepare(self.pipeline, changes, self._outbox, writes)
