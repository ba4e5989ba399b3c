"""Records of kind `condition`, whose meta holds the fields of a Condition."""

from collections.abc import Iterator
from typing import Any, Final

import msgspec

from toolpulse.calls import Condition
from toolpulse.decode.context import Context
from toolpulse.decode.interfaces import RecordDecoder
from toolpulse.decode.labels import label
from toolpulse.redact import excerpt, redact
from toolpulse.spool.records import Record

MAX_SENTENCE: Final = 500


class ConditionDecoder(RecordDecoder):
    def __init__(self, context: Context, saved: Any) -> None:
        self._environment = context.settings.environment

    def decode(self, record: Record) -> Iterator[Condition]:
        meta = record.meta
        labels = {key: label(meta.get(key)) for key in ("tool", "kind", "host", "field")}
        labels["environment"] = label(meta.get("environment")) or self._environment
        condition = msgspec.convert(meta | labels, Condition)
        yield msgspec.structs.replace(
            condition,
            summary=excerpt(condition.summary, MAX_SENTENCE),
            before=excerpt(condition.before, MAX_SENTENCE),
            after=excerpt(condition.after, MAX_SENTENCE),
            agents=tuple(filter(None, map(label, condition.agents))),
            evidence=redact(condition.evidence),
        )
