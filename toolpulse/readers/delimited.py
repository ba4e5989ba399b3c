"""CSV and its kin: a list of objects under a header, or else of positional rows."""

import csv
import io
import re
from functools import partial
from typing import Final

from toolpulse.calls import Parsed
from toolpulse.readers.cells import records, scalar, with_types
from toolpulse.readers.interfaces import Reader, RefusedError, Text, check_length

LONGEST: Final = 1_000_000
MOST_COLUMNS: Final = 1000
ODD_ROW_SHARE: Final = 0.1
MOST_NAME_WORDS: Final = 8

# Comments, Excel's `sep=` and a line of introduction.
_PREAMBLE = re.compile(r"(?:(?:#(?![,;|\t])[^\n]*|sep=.|[^\n]{1,200}:|[^\n,;|\t]{1,200})\n+){0,50}+")
_RULE = re.compile(r"[-+=| ]+")
_VALUE = re.compile(r"[-+$€£]?\d[\d.,:/TZ +-]*%?\Z|\w+://|[^@\s]+@\w")
_NOT_A_NAME = re.compile(r"""[{}<>="`]|: |\w[!…]|^[-*] |^[\[(]""")
_ONE_NAME = re.compile(r"[^\W\d][\w()*]{0,63}")


def _read(delimiter: str, text: Text) -> Parsed | None:
    preamble = _PREAMBLE.match(text.body)
    assert preamble  # it may be empty
    table = text.body[preamble.end() :]
    first = table.partition("\n")[0]
    if delimiter not in first:
        return _one_column(text.body) if delimiter == "," else None
    if first.lstrip().startswith(("{", "[", "<", "(")):
        return None
    rows = _rows(table[:LONGEST], delimiter)
    if not rows or len(rows[0]) < 2:
        return None
    header, width = rows[0], len(rows[0])
    rows = [row for row in rows[1:] if len(row) > 1]  # less the likes of "(3 rows)"
    full = sum(len(row) == width for row in rows)
    if len(rows) - full > (max(1, ODD_ROW_SHARE * len(rows)) if full else 0):
        return None
    if rows and len(rows[-1]) < width:
        rows.pop()  # cut off, or a closing remark
    # Sentences have commas too, with a space after each.
    spaced = delimiter in ",;" and f"{delimiter} " in first
    lines = table.count("\n")
    if spaced and (full < 2 or first.endswith(".")):
        return None
    if not full and lines > 1:
        return None
    check_length(table, LONGEST)
    if width > MOST_COLUMNS:
        raise RefusedError("too_large")
    if _is_header(header):
        sure = full >= (3 if spaced else 1) and 2 * full >= lines - _line_breaks(rows) - 2
        return Parsed(with_types(records(header, rows)), sure and preamble[0].count("\n") <= 4 + 2 * full)
    if spaced or not any(_VALUE.match(cell) for cell in header):
        return None
    columns = with_types([dict(enumerate(row)) for row in (header, *rows)])
    return Parsed([list(row.values()) for row in columns], sure=full >= 1 and full + width >= 4)


def _rows(table: str, delimiter: str) -> list[list[str]]:
    # Tabs and bars are mostly written with no quoting, so that a lone quote is just a character.
    quoted = delimiter in ",;" or table.count('"') % 2 == 0
    lines = csv.reader(
        io.StringIO(table, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    try:
        rows = [[cell.strip() for cell in row] for row in lines if row]
    except csv.Error:  # a cell of over 128 KiB
        return []
    return rows[:1] + rows[2:] if rows[1:] and _RULE.fullmatch("".join(rows[1])) else rows


def _line_breaks(rows: list[list[str]]) -> int:
    return sum("".join(row).count("\n") for row in rows)


def _is_header(cells: list[str]) -> bool:
    """Names, perhaps with years or dates after them as in a pivot table."""
    values = [cell for cell in cells if _VALUE.match(cell)]
    periods = len(values) > 2 and values == cells[-len(values) :] == sorted(set(values))
    periods = periods and len(values) < len(cells) and all(v.startswith(("19", "20")) for v in values)
    return (
        (not values or periods)
        and 2 * sum(map(bool, cells)) >= len(cells)
        and not any(_NOT_A_NAME.search(cell) or cell.count(" ") >= MOST_NAME_WORDS for cell in cells)
    )


def _one_column(body: str) -> Parsed | None:
    name, _, rest = body.partition("\n")
    if not rest or not _ONE_NAME.fullmatch(name) or scalar(name) != name:
        return None
    rows = _rows(rest[:LONGEST], ",")
    if any(len(row) != 1 for row in rows):
        return None
    check_length(body, LONGEST)
    return Parsed(with_types(records([name], rows)), sure=False)


CSV: Final = Reader("csv", "CSV", partial(_read, ","), ordered=True)
TSV: Final = Reader("tsv", "TSV", partial(_read, "\t"), ordered=True)
SEMICOLONS: Final = Reader("csv_semicolons", "CSV with semicolons", partial(_read, ";"), ordered=True)
BARS: Final = Reader("csv_bars", "CSV with bars", partial(_read, "|"), ordered=True)
