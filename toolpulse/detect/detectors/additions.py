"""Fields that are new. They break nothing, so they are notices, and end as they begin."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import ClassVar, Final

from toolpulse.detect.alarm import Alarm
from toolpulse.detect.interface import Detector, ToolView
from toolpulse.detect.phrases import subject
from toolpulse.profile.arrays import Array
from toolpulse.profile.vocabulary import Aspect

MOST_AT_ONCE: Final = 10


class AdditionDetector(Detector):
    name: ClassVar[str] = "additions"
    known_until: float = 0.0

    def on_close(self, view: ToolView, window: Array, time: float) -> Iterator[Alarm]:
        since, self.known_until = self.known_until, time
        vocabulary, baseline, births = view.layout.vocabulary, view.baseline, view.layout.births
        if bisect_left(births, since) == bisect_left(births, time):
            return
        fields = vocabulary.fields
        spoken_for = {alarm.finding.after for alarm in view.alarms}
        new = [
            field
            for field in fields
            if since <= field.born < time and field.born and field.path and field.root != "carrier"
        ]
        for field in sorted(new, key=lambda field: (field.born, field.root, field.name))[:MOST_AT_ONCE]:
            parent, types = fields[field.parent or 0], field.signals.get(Aspect.TYPE)
            # A text may have been known for long before it was first read.
            is_text = parent is vocabulary.root("response") and vocabulary.reader
            parent_types = parent.signals.get(Aspect.TEXT_FORMAT if is_text else Aspect.TYPE)
            if (
                not types
                or not parent_types
                or not isinstance(field.path[-1], str)
                or field.name in spoken_for
                or baseline.left_out[types.id]
                or field.born <= parent.born
            ):
                continue
            if baseline.mature[parent_types.id] and not baseline.pinned[types.id]:
                alarm = view.alarm(self, "new_field", field.born, time, types)
                alarm.finding.before = "absent"
                alarm.finding.after = " or ".join(map(str, baseline.shares(types)))
                alarm.headline, alarm.over = f"{subject(alarm.finding)} is new", True
                yield alarm
