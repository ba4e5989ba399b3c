"""What a tool's answers were like before its open findings began."""

from functools import cached_property
from typing import Final

from toolpulse import paths
from toolpulse.answers.formats import FORMATS
from toolpulse.baseline.counts import SEEN, Counts, counts_of
from toolpulse.calls import MINUTE
from toolpulse.detect.detection import Detection
from toolpulse.paths import ANY_KEY, FIRST_COLUMN, ITEM, Path
from toolpulse.profile import bins
from toolpulse.profile.arrays import widened
from toolpulse.profile.vocabulary import OTHER, Aspect, Field
from toolpulse.shield.shapes import ShapeData

FEWEST_CALLS: Final = 10  # that show a field's type, or that it is always there
ONSET_ERROR: Final = 30 * MINUTE  # the first bad calls may lie before the estimated onset
SECOND_COPY: Final = "(text)"  # the monitor's own key for an MCP result's text, which no answer has


class Usual:
    def __init__(self, detection: Detection, onset: float) -> None:
        self._view, self._onset = detection.view(), onset
        self._lifetime = widened(detection.state.lifetime, self._view.layout.width)
        self._vocabulary = self._view.layout.vocabulary
        self._alarmed = {(alarm.signal, alarm.recovery.outcome) for alarm in self._view.alarms}

    def field(self, path: Path) -> Field | None:
        field: Field | None = self._vocabulary.root("response")
        for segment in path:
            field = field and field.children.get(segment)
        return field

    def counts(self, path: Path, aspect: Aspect) -> Counts:
        """Calls by outcome, without the outcomes that are under an alarm."""
        field = self.field(path)
        if field is None or (signal := field.signals.get(aspect)) is None:
            return {}
        baseline = self._view.baseline
        counts = counts_of(signal, baseline.counts if baseline.seen(signal) else self._lifetime)
        for accepted in self._view.new_normals(signal):
            counts = accepted | counts
        return {k: n for k, n in counts.items() if n and k != SEEN and (signal.id, k) not in self._alarmed}

    def quantiles(self, path: Path, aspect: Aspect, *shares: float) -> list[int]:
        """The bins in which these shares of a field's values are reached. Empty if none were counted."""
        return quantiles(self.counts(path, aspect), *shares)

    def magnitudes(self, path: Path) -> tuple[float, float, float] | None:
        """The least, the middle and the greatest size of a field's numbers, zeros aside."""
        sizes: Counts = {}
        for place, calls in self.counts(path, Aspect.NUMBER).items():
            sizes[abs(int(place))] = sizes.get(abs(int(place)), 0) + calls
        sizes.pop(0, None)
        if not sizes:
            return None
        least, middle, most = quantiles(sizes, 0, 0.5, 1)
        return bins.edge(least), bins.edge(middle + 0.5), bins.edge(most + 1)

    @cached_property
    def shape(self) -> ShapeData:
        """Capture has no readers, so a text's shape is only that it is text."""
        return self._shape_of(self._vocabulary.root("response"), has_fields=not self._vocabulary.reader)

    def _shape_of(self, field: Field, has_fields: bool = True) -> ShapeData:
        shape: ShapeData = {}
        types = self.counts(field.path, Aspect.TYPE)
        if self._is_known(field, Aspect.TYPE, types) and types.keys() != {"null"}:
            shape["types"] = sorted(map(str, types))
            shape |= self._text_of(field) if "string" in types else {}
        for segment, child in field.children.items() if has_fields else ():
            if self._is_new(child, field) or segment == SECOND_COPY:
                continue
            inner = self._shape_of(child)
            if isinstance(segment, str):
                is_required = self._is_required(child, types.get("object", 0))
                shape.setdefault("fields", {})[segment] = inner | {"required": True} if is_required else inner
            elif segment == ITEM:
                shape["items"] = inner
            elif segment == ANY_KEY:
                shape["entries"], shape["folded"] = inner, field.folded
            elif paths.is_column(segment):
                shape.setdefault("columns", {})[str(segment - FIRST_COLUMN)] = inner
        return shape

    def _text_of(self, field: Field) -> ShapeData:
        shape: ShapeData = {}
        formats, signal = self.counts(field.path, Aspect.FORMAT), field.signals.get(Aspect.FORMAT)
        if signal and "text" in formats:  # free text can look like anything that is not under an alarm
            allowed = [name for name in FORMATS[1:] if (signal.id, name) not in self._alarmed]
            shape = {"formats": allowed} if len(allowed) < len(FORMATS[1:]) else {}
        elif formats:
            shape = {"formats": sorted(map(str, formats))}
        values = sorted(map(str, self.counts(field.path, Aspect.VALUE)))
        is_hidden = any(value == OTHER or value.startswith("#") for value in values)
        if values and not (field.free_text or field.secret or field.masked or is_hidden):
            shape["values"] = values
        return shape

    def _is_known(self, field: Field, aspect: Aspect, counts: Counts) -> bool:
        signal = field.signals.get(aspect)
        is_pinned = signal is not None and self._view.baseline.pinned[signal.id]
        return bool(counts) and bool(is_pinned or max(counts.values()) >= FEWEST_CALLS)

    def _is_new(self, field: Field, parent: Field) -> bool:
        came_later = field.born > max(parent.born, self._view.first_seen)
        return field.born >= self._onset - ONSET_ERROR * came_later

    def _is_required(self, field: Field, objects: float) -> bool:
        presence = self.counts(field.path, Aspect.PRESENCE)
        signal = field.signals.get(Aspect.PRESENCE)
        if signal and (signal.id, "absent") in self._alarmed:
            return True
        is_constant = presence.keys() == {"present"} and 2 * presence["present"] >= objects
        return is_constant and self._is_known(field, Aspect.PRESENCE, presence)


def quantiles(counts: Counts, *shares: float) -> list[int]:
    places, total = sorted(counts, key=int), sum(counts.values())

    def reached(share: float) -> int:
        below = 0.0
        for place in places:
            below += counts[place]
            if below >= share * total:
                break
        return int(place)

    return [reached(share) for share in shares] if places else []
