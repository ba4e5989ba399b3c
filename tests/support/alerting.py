"""Incidents to announce, and an outbox to announce them to."""

import threading
from contextlib import contextmanager

from msgspec.structs import replace

from toolpulse.alerts.courier import Courier
from toolpulse.alerts.lane import Lane
from toolpulse.alerts.outbox import enqueue
from toolpulse.alerts.routing import Routing
from toolpulse.config import Settings
from toolpulse.findings import Announcement, Finding, Incident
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
    return replace(made, **changes)


def healed(opened):
    return replace(opened, resolved_at=opened.opened_at + 3600, resolution="healed")


class Outbox:
    """A real outbox whose lanes run on a clock that the test moves."""

    def __init__(self, folder, **alerts):
        self.settings = Settings(data_dir=folder, alerts=alerts)
        self.db = connect(folder)
        self.now = 0.0
        channels = Routing(self.settings).channels.items()
        self.lanes = [Lane(name, channel, self.settings, lambda: self.now) for name, channel in channels]

    def announce(self, action, *incidents):
        news = [Announcement(action, each.resolved_at or each.opened_at, each) for each in incidents]
        with transaction(self.db):
            enqueue(self.db, news, self.settings)

    def deliver(self, seconds=10):
        for _ in range(seconds):
            for lane in self.lanes:
                while lane.step(self.db):
                    pass
            self.now += 1

    def send(self, action, *incidents):
        self.announce(action, *incidents)
        self.deliver()


@contextmanager
def running_courier(settings):
    stop, courier = threading.Event(), Courier(settings)
    thread = threading.Thread(target=courier.run, args=(stop,))
    thread.start()
    try:
        yield courier
    finally:
        stop.set()
        thread.join()
