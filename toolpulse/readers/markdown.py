"""Markdown: one table as a list of objects, and a document as an object of its sections."""

import re
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Final

from toolpulse.calls import Parsed
from toolpulse.readers.cells import records, with_types
from toolpulse.readers.interfaces import SHORT_PROSE, Reader, Text, check_length
from toolpulse.readers.labels import label_of, labelled

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

LONGEST: Final = 100_000
MOST_NESTING: Final = 4
TITLE: Final = "title"
SECTIONS: Final = "sections"
HEADING: Final = "heading"

_TABLE_RULE = re.compile(r"^(?=[^|\n]*+\|)[ |:]*+-[-|: ]*+$", re.MULTILINE)
_HEADING = re.compile(r"^#{1,6} +\S", re.MULTILINE)
_COUNT = re.compile(r" ?\(\d[^()]{0,20}\)$|:$")  # as in "Results (3)"
_NAMES_AN_ITEM = re.compile(r"\[?#?\d+[.):\]] |\w+ #?\d+(?::|$)|\[[^\]]*+\]\(")
_NAMES_A_SUBJECT = re.compile(r"""[\d:"'`]| \S+ """)


@dataclass
class _Section:
    heading: str = ""
    level: int = 0
    lines: list[str] = field(default_factory=list)  # other than those of tables
    tables: list[list[list[str]]] = field(default_factory=list)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # slow to load, and JSON tools never get here

    # Blocks only. Lists stay lines, which `labelled` reads.
    unused = ["inline", "reference", "html_block", "lheading", "list", "blockquote", "code"]
    return MarkdownIt("commonmark", {"maxNesting": MOST_NESTING}).enable("table").disable(unused)


def _sections(text: str) -> list[_Section]:
    """The first is what stands before any heading."""
    check_length(text, LONGEST)
    sections = [_Section()]
    tokens = _parser().parse(text)
    for position, token in enumerate(tokens):
        section, opening = sections[-1], tokens[position - 1]
        if token.type == "table_open":
            section.tables.append([])
        elif token.type == "tr_open":
            section.tables[-1].append([])
        elif token.type == "fence":
            section.lines.append(f"`{token.content}`")  # one line with no label, whatever the code holds
        elif token.type != "inline":
            continue
        elif opening.type in ("th_open", "td_open"):
            section.tables[-1][-1].append(_plain(token.content))
        elif opening.type == "heading_open":
            sections.append(_Section(_plain(token.content), len(opening.markup)))
        else:
            section.lines += [*token.content.split("\n"), ""]
    return sections


def _plain(text: str) -> str:
    return text[2:-2] if len(text) > 4 and text[:2] == text[-2:] == "**" else text


def _rows(table: list[list[str]]) -> list[dict[str, str]]:
    header, *rows = table
    # Markdown takes a remark right below a table for a row with one cell.
    if rows and len(header) > 1 and not any(rows[-1][1:]):
        rows.pop()
    return records(header, rows)


def _read_table(text: Text) -> Parsed | None:
    if "|" not in text.body or len(_TABLE_RULE.findall(text.body)) != 1:
        return None
    sections = _sections(text.body)
    tables = [table for section in sections for table in section.tables]
    if len(tables) != 1:
        return None
    prose = sum(len(line) for section in sections for line in section.lines)
    sure = len(sections) <= 2 and prose <= max(SHORT_PROSE, len(text.body) / 2)
    return Parsed(with_types(_rows(tables[0])), sure)


def _read_sections(text: Text) -> Parsed | None:
    if not _HEADING.search(text.whole, 0, SHORT_PROSE):
        return None
    opening, *sections = _sections(text.whole)
    if not sections:
        return None
    document: dict[str, Any] = _fields(opening)
    first = sections[0]
    alone = all(other.level > first.level for other in sections[1:])
    if alone and not _NAMES_AN_ITEM.match(first.heading) and _is_title(first):
        document |= {TITLE: first.heading} | _fields(sections.pop(0))
    labels = [frozenset(_fields(section)) for section in sections]
    alike = {names for before, names in pairwise(labels) if len(names & before) > 1}
    alike |= {before for before, names in pairwise(labels) if len(names & before) > 1}
    for section, names in zip(sections, labels, strict=True):
        if names in alike or _NAMES_AN_ITEM.match(section.heading):
            document.setdefault(SECTIONS, [])
            if type(document[SECTIONS]) is list:
                document[SECTIONS].append({HEADING: section.heading} | _fields(section))
        else:
            document.setdefault(_COUNT.sub("", section.heading), _content(section))
    # A comment in a script or in YAML looks like a heading of the first level.
    sure = any(section.level > 1 for section in (first, *sections)) and len(document) + len(sections) > 2
    return Parsed(with_types(document), sure)


def _is_title(section: _Section) -> bool:
    """Whether a first heading says what the answer is about, and so differs between answers."""
    return section.level == 1 or _NAMES_A_SUBJECT.search(section.heading) is not None


def _fields(section: _Section) -> dict[str, Any]:
    content = _content(section)
    return content if type(content) is dict else {"table": content} if type(content) is list else {}


def _content(section: _Section) -> Any:
    if section.tables:
        return _rows(section.tables[0])
    lines = [line for line in section.lines if line]
    labels = sum(label_of(line) is not None for line in lines)
    if labels and (2 * labels >= len(lines) or labels > 2):
        found = labelled(section.lines)
        return found[0] if len(found) == 1 else found
    return "\n".join(lines)


TABLE: Final = Reader("markdown_table", "a Markdown table", _read_table)
DOCUMENT: Final = Reader("markdown", "Markdown", _read_sections, names_are_prose=True)
