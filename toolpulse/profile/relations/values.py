"""Reads a number or a time from a value, however it is spelled."""

import re
from calendar import month_abbr, month_name, timegm
from datetime import UTC, date, datetime
from functools import lru_cache
from math import isfinite
from typing import Any, Final
from zlib import crc32

import msgspec

from toolpulse.calls import HOUR, MINUTE

LONGEST_TIME: Final = 48  # characters
LONGEST_NUMBER: Final = 56
REMEMBERED_TEXTS: Final = 4096  # each is read by several relations, and a polled one again and again
EPOCH_RANGE: Final = (1e9, 4e9)  # seconds, from 2001 to 2096
EPOCH_UNITS: Final = (1, 1e3, 1e6, 1e9)

_NUMBER = re.compile(r"[-+]?[$€£]?(?:\d{1,24}|\d{1,3}(?:,\d{3}){1,6})(?:\.\d{1,24})?%?")
_DECORATION: Final = str.maketrans("", "", "$€£,%")
_MONTHS: Final = {
    name.lower(): number for names in (month_name, month_abbr) for number, name in enumerate(names) if name
} | {"sept": 9}
_DATE = re.compile(
    r"""(?<![\d.])(?:
        (?P<y1>\d{4})[-/.](?P<m1>\d\d?)[-/.](?P<d1>\d\d?)
      | (?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<y2>\d{4}|(?<=/)\d\d)
      | (?P<d3>\d\d?)(?:st|nd|rd|th)?[ -](?P<m3>[A-Za-z]{3,9})\.?,?[ -](?P<y3>\d{4})
      | \b(?P<m4>[A-Z][a-z]{2,8})\.?[ ](?P<d4>\d\d?)(?:st|nd|rd|th)?,?[ ](?P<y4>\d{4})
    )(?!\d)""",
    re.VERBOSE,
)
_COMPACT_DATE = re.compile(r"20\d\d[01]\d[0-3]\d")
_CLOCK = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d))?(?:\.\d+)? ?([AaPp][Mm])? ?(?:[A-Z]{3})?(?:([+-]\d\d):?(\d\d))?"
)
_WEEKDAY = re.compile(r"(?:[A-Z][a-z]{2,8},? )?")

_encode = msgspec.json.Encoder(order="sorted").encode


def checksum(value: Any) -> int:
    return crc32(_encode(value))


def number_of(value: Any) -> float | None:
    """Whole numbers stay exact."""
    kind = type(value)
    if kind is int:
        return value if -1e30 < value < 1e30 else None
    if kind is float:
        return value if isfinite(value) else None
    return _number_in(value) if kind is str and len(value) <= LONGEST_NUMBER else None


@lru_cache(maxsize=REMEMBERED_TEXTS)
def _number_in(text: str) -> float | None:
    if not _NUMBER.fullmatch(text):
        return None
    digits = text.translate(_DECORATION)
    return float(digits) if "." in digits else int(digits)


def dates_in(text: str) -> set[date]:
    return {day for found in _DATE.finditer(text) for day in _readings(found)}


def days_of(value: Any) -> list[date]:
    """The day that a date or a time is written with.

    There are two for 03/04/2026, and none for other values.
    """
    if found := _date_at_start(value):
        return _readings(found)
    if _COMPACT_DATE.fullmatch(text := str(value) if type(value) in (str, int) else ""):
        return _valid((text[:4], text[4:6], text[6:]))
    return [datetime.fromtimestamp(time, UTC).date()] if (time := _epoch(value)) else []


def is_day(value: Any) -> bool:
    """Whether a date or a time is only a date."""
    return ":" not in value and not _epoch(value) if type(value) is str else not _epoch(value)


def times_of(values: list[Any], now: float) -> list[float | None]:
    """In epoch seconds, and in UTC where no zone is given. Day and month are read in the likelier order."""
    readings = [
        _times_in(value) if type(value) is str and len(value) <= LONGEST_NUMBER else _times(value)
        for value in values
    ]
    if max(map(len, readings), default=0) < 2:
        return [times[0] if times else None for times in readings]
    orders = [[times[end] if times else None for times in readings] for end in (0, -1)]
    return min(orders, key=lambda times: _extent([time for time in times if time is not None], now))


def _extent(times: list[float], now: float) -> tuple[float, float]:
    return max(times) - min(times), abs(max(times) - now)


def _times(value: Any) -> list[float]:
    if type(value) is str and value[4:5] == "-":
        try:
            moment = datetime.fromisoformat(value)
            return [(moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()]
        except ValueError:
            pass
    if time := _epoch(value):
        return [time]
    seconds = 0
    if (found := _date_at_start(value)) and (clock := _CLOCK.search(value, found.end())):
        hour, minute, second, half, zone_hours, zone_minutes = clock.groups("")
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        offset = (
            int(zone_hours + "0" * (not zone_hours)) * HOUR
            + int(zone_hours[:1] + (zone_minutes or "0")) * MINUTE
        )
        seconds = hours * HOUR + int(minute) * MINUTE + int(second or 0) - offset
    return [timegm(day.timetuple()) + seconds for day in days_of(value)]


_times_in = lru_cache(maxsize=REMEMBERED_TEXTS)(_times)


def _epoch(value: Any) -> float | None:
    if (number := number_of(value)) and number >= EPOCH_RANGE[0]:
        for unit in EPOCH_UNITS:
            if EPOCH_RANGE[0] <= number / unit < EPOCH_RANGE[1]:
                return number / unit
    return None


def _date_at_start(value: Any) -> re.Match[str] | None:
    if type(value) is not str or len(value) > LONGEST_TIME:
        return None
    weekday = _WEEKDAY.match(value)
    return _DATE.match(value) or _DATE.match(value, weekday.end() if weekday else 0)


def _readings(found: re.Match[str]) -> list[date]:
    if found["y1"]:
        return _valid((found["y1"], found["m1"], found["d1"]))
    if year := found["y2"]:
        year = year if len(year) == 4 else f"20{year}"
        return _valid((year, found["second"], found["first"]), (year, found["first"], found["second"]))
    month = _MONTHS.get((found["m3"] or found["m4"]).lower(), 0)
    return _valid((found["y3"] or found["y4"], month, found["d3"] or found["d4"]))


def _valid(*candidates: tuple[str | int, ...]) -> list[date]:
    days = []
    for year, month, day in candidates:
        try:
            days.append(date(int(year), int(month), int(day)))
        except ValueError:
            continue
    return days
