"""Incidents, and an outbox to commit them to."""

import threading
from contextlib import contextmanager

from msgspec.structs import replace

from toolpulse.alerts.dispatcher import Dispatcher
from toolpulse.alerts.outbox import Outbox as RealOutbox
from toolpulse.alerts.routing import Routing
from toolpulse.alerts.worker import ChannelWorker
from toolpulse.config import Settings
from toolpulse.findings import Finding, Incident
from toolpulse.store.state import connect, transaction

START = 1_779_765_420.0  # 2026-05-26 03:17:00 UTC


def incident(tool="search", *, at=START, severity="page", **changes):
    finding = Finding(
        id=f"{tool}-f",
        tool=tool,
        kind="type",
        field="results[*].rank",
        severity=severity,
        onset=at,
        detected_at=at + 13,
        summary="`results[*].rank` changed type",
        before="number",
        after="string",
        share=1.0,
        baseline_share=0.0,
        calls=12,
        traces=["4bf92f3577b34da6a3ce929d0e0e4736"],
    )
    made = Incident(
        id=f"inc-{tool}",
        tool=tool,
        host="api.example",
        severity=severity,
        onset=at,
        opened_at=at + 13,
        paged_at=at + 13 if severity == "page" else None,
        title="`results[*].rank` changed from number to string",
        story="The tool changed. Its callers did not.",
        origin="tool",
        agents=["researcher"],
        sql="SELECT *\nFROM calls",
        findings=[finding],
    )
    made = replace(made, **changes)
    finding.host, finding.environment = made.host, made.environment
    return made


def healed(opened):
    return replace(opened, resolved_at=opened.opened_at + 3600, resolution="healed")


class Outbox:
    """A real outbox whose workers run on a clock that the test moves."""

    def __init__(self, folder, **alerts):
        self.settings = Settings(data_dir=folder, alerts=alerts)
        self.db = connect(folder)
        self.now, self.incidents, self._outbox = 0.0, {}, RealOutbox(self.settings)
        channels = Routing(self.settings).channels.items()
        self.workers = [
            ChannelWorker(name, channel, self.settings, lambda: self.now) for name, channel in channels
        ]

    def commit(self, *changed):
        """As the monitor does it. The incidents of earlier commits stay as they were."""
        self.incidents |= {each.id: each for each in changed}
        with transaction(self.db):
            self._outbox.reconcile(self.db, self.incidents.values())

    def deliver(self, seconds=10):
        for _ in range(seconds):
            for worker in self.workers:
                while worker.step(self.db):
                    pass
            self.now += 1

    def send(self, *changed):
        self.commit(*changed)
        self.deliver()


@contextmanager
def running_dispatcher(settings):
    stop, dispatcher = threading.Event(), Dispatcher(settings)
    thread = threading.Thread(target=dispatcher.run, args=(stop,))
    thread.start()
    try:
        yield dispatcher
    finally:
        stop.set()
        thread.join()
