"""Spellings of dates and times, and the way from one to another where that loses and guesses nothing.

A spelling is `unix-seconds`, `unix-milliseconds`, or a pattern such as `YYYY-MM-DDThh:mm:ss.fffZ`. The zone
is `Z`, `GMT` or `UTC` as written, or an offset, `+hh:mm` or `+hhmm`. `ISO` reads any spelling of ISO 8601.
`strptime` would follow the locale, and cut nanoseconds.
"""

import re
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, Final, NamedTuple

from toolpulse.shield.exact import NUMBERS, Number

ISO: Final = "ISO"
UNIX: Final = {"unix-seconds": 0, "unix-milliseconds": 3}  # the digits that are a second's fraction
UNIX_SECONDS: Final = (1_000_000_000, 4_000_000_000)  # 2001 to 2096; any other number may be something else

_MONTHS: Final = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September", "October"),
    *("November", "December"),
)
_WEEKDAYS: Final = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_TOKEN = re.compile(r"\+hh:?mm|YYYY|Month|Mon|Day|GMT|UTC|MM|DD|hh|mm|ss|f+|[MDZ]|.")
_READERS: Final = {
    "YYYY": r"(?P<year>\d{4})",
    "MM": r"(?P<month>\d\d)",
    "M": r"(?P<month>[1-9]\d?)",
    "Month": f"(?P<name>{'|'.join(_MONTHS)})",
    "Mon": f"(?P<name>{'|'.join(month[:3] for month in _MONTHS)})",
    "DD": r"(?P<day>\d\d)",
    "D": r"(?P<day>[1-9]\d?)",
    "Day": f"(?:{'|'.join(_WEEKDAYS)})",
    "hh": r"(?P<hour>\d\d)",
    "mm": r"(?P<minute>\d\d)",
    "ss": r"(?P<second>\d\d)",
    "+hh:mm": r"(?P<zone>[+-]\d\d:\d\d)",
    "+hhmm": r"(?P<zone>[+-]\d{4})",
} | {name: f"(?P<zone>{name})" for name in ("Z", "GMT", "UTC")}
_ISO = re.compile(
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:(?P<gap>[T ])(?P<hour>\d\d):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:\.(?P<fraction>\d{1,9}))?)?(?P<space> ?)(?P<zone>Z|UTC|[+-]\d\d:?\d\d)?)?",
    re.ASCII,
)
_DAYS: Final = (
    *("YYYY/MM/DD", "DD.MM.YYYY", "MM/DD/YYYY", "DD/MM/YYYY", "M/D/YYYY", "D/M/YYYY", "DD-MM-YYYY"),
    *("MM-DD-YYYY", "Month D, YYYY", "Mon D, YYYY", "Mon DD, YYYY", "D Month YYYY", "D Mon YYYY"),
    *("DD Mon YYYY", "Day, DD Mon YYYY"),
)
_TIMES: Final = ("", " hh:mm", " hh:mm:ss", " hh:mm:ss GMT", " hh:mm:ss UTC", " hh:mm:ss +hhmm")


class _Moment(NamedTuple):
    when: datetime  # to the second
    fraction: str  # its digits, without zeros at the end
    has_time: bool


def spellings(value: Any) -> list[str]:
    """Each that the value could have been written in. `01/02/2026` has two."""
    if type(value) in NUMBERS:
        return [name for name in UNIX if _read(value, name)]
    if type(value) is not str or len(value) > 64:
        return []
    if found := _ISO.fullmatch(value):
        clock = f"{found['gap']}hh:mm{':ss' * bool(found['second'])}" if found["gap"] else ""
        fraction = "." + "f" * len(found["fraction"]) if found["fraction"] else ""
        zone = found["zone"] or ""
        if zone.startswith(("+", "-")):
            zone = "+hh:mm" if ":" in zone else "+hhmm"
        return [f"YYYY-MM-DD{clock}{fraction}{found['space'] or ''}{zone}"]
    return [day + time for day in _DAYS for time in _TIMES if _read(value, day + time)]


def is_spelling(spelling: str) -> bool:
    if spelling == ISO or spelling in UNIX:
        return True
    try:
        parts = _reader(spelling).groupindex.keys()
    except re.error:  # a part is there twice
        return False
    return {"year", "day"} <= parts and not parts.isdisjoint({"month", "name"})


def respelled(value: Any, source: str, target: str) -> Any:
    """The same moment in the target's spelling, or else the value as it is."""
    moment = _read(value, source)
    written = moment and _write(moment, target)
    again = written and _read(written, target)
    if not moment or not again or (again.when, again.fraction) != (moment.when, moment.fraction):
        return value
    return value if again.has_time and not moment.has_time else written


@lru_cache(maxsize=256)
def _reader(spelling: str) -> re.Pattern[str]:
    def piece(token: str) -> str:
        return rf"(?P<fraction>\d{{{len(token)}}})" if token[0] == "f" else re.escape(token)

    return re.compile("".join(_READERS.get(t) or piece(t) for t in _TOKEN.findall(spelling)), re.ASCII)


def _read(value: Any, spelling: str) -> _Moment | None:
    if spelling in UNIX:
        whole, _, fraction = str(value).partition(".")
        if type(value) not in NUMBERS or not (whole + fraction).isdecimal():
            return None
        cut = len(whole) - UNIX[spelling]
        seconds, fraction = int(whole[: max(cut, 0)] or 0), whole[cut:] + fraction
        is_time = UNIX_SECONDS[0] <= seconds < UNIX_SECONDS[1]
        return _Moment(datetime.fromtimestamp(seconds, UTC), fraction.rstrip("0"), True) if is_time else None
    found = (_ISO if spelling == ISO else _reader(spelling)).fullmatch(value) if type(value) is str else None
    if not found:
        return None
    parts = found.groupdict()
    names = [month[:3] for month in _MONTHS]
    month = names.index(parts["name"][:3]) + 1 if parts.get("name") else int(parts["month"])
    hour, minute, second = (int(parts.get(name) or 0) for name in ("hour", "minute", "second"))
    try:
        zone = _zone(parts.get("zone"))
        when = datetime(int(parts["year"]), month, int(parts["day"]), hour, minute, second, tzinfo=zone)
    except ValueError:
        return None
    return _Moment(when, (parts.get("fraction") or "").rstrip("0"), parts.get("hour") is not None)


def _zone(text: str | None) -> timezone | None:
    if text is None or text[0] not in "+-":
        return UTC if text else None
    return timezone(timedelta(hours=int(text[:3]), minutes=int(text[0] + text[-2:])))


def _write(moment: _Moment, spelling: str) -> Any:
    """The caller reads it back, to see that nothing was lost."""
    when, fraction = moment.when, moment.fraction
    if spelling in UNIX:
        digits = fraction.ljust(UNIX[spelling], "0")[: UNIX[spelling]]
        return Number(f"{int(when.timestamp())}{digits}") if when.tzinfo else None
    tokens = _TOKEN.findall(spelling)
    if when.tzinfo and not {"Z", "GMT", "UTC"}.isdisjoint(tokens):
        when = when.astimezone(UTC)
    offset = f"{when:%z}"
    parts = {
        "YYYY": f"{when.year:04}",
        "Month": _MONTHS[when.month - 1],
        "Mon": _MONTHS[when.month - 1][:3],
        "Day": _WEEKDAYS[when.weekday()],
        "M": str(when.month),
        "D": str(when.day),
        "+hhmm": offset,
        "+hh:mm": f"{offset[:3]}:{offset[3:]}",
    }
    numbers = (when.month, when.day, when.hour, when.minute, when.second)
    parts |= {name: f"{n:02}" for name, n in zip(("MM", "DD", "hh", "mm", "ss"), numbers, strict=True)}
    return "".join(fraction.ljust(9, "0")[: len(t)] if t[0] == "f" else parts.get(t, t) for t in tokens)
