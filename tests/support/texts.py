"""The same records, written in each format by the library that a tool would use."""

import csv
import io
import json
import random
from xml.etree import ElementTree

import yaml

from toolpulse.readers.registry import parses

WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "jetty", "knoll"]


def books(number, least=2):
    rng = random.Random(number)
    return [
        {
            "title": " ".join(rng.choices(WORDS, k=rng.randint(2, 6))),
            "pages": round(rng.lognormvariate(5.5, 0.5)),
            "shelf": rng.choice(["new", "used"]),
        }
        for _ in range(rng.randint(least, 6))
    ]


def as_csv(records, delimiter=","):
    file = io.StringIO()
    writer = csv.DictWriter(file, records[0] if records else books(0)[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


def as_table(records):
    header = list(records[0] if records else books(0)[0])
    rows = [header, ["---"] * len(header), *(record.values() for record in records)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def as_labels(records):
    return "\n\n".join("\n".join(f"{key}: {value}" for key, value in r.items()) for r in records)


def as_sections(records):
    items = (
        f"## {n}. A book\n" + "".join(f"- **{k}:** {v}\n" for k, v in r.items())
        for n, r in enumerate(records)
    )
    return "# Books\n\n" + "\n".join(items)


def as_xml(records):
    root = ElementTree.Element("books")
    for record in records:
        book = ElementTree.SubElement(root, "book")
        for key, value in record.items():
            ElementTree.SubElement(book, key).text = str(value)
    return ElementTree.tostring(root, "unicode")


# By reader: how to write the records, and the path of one record in what is read.
WRITERS = {
    "quoted_json": (json.dumps, "[*]"),
    "json_in_text": (
        lambda records: f"The shelf holds:\n```json\n{json.dumps(records)}\n```\nThat is all.",
        "[*]",
    ),
    "python": (repr, "[*]"),
    "csv": (as_csv, "[*]"),
    "tsv": (lambda records: as_csv(records, "\t"), "[*]"),
    "csv_semicolons": (lambda records: as_csv(records, ";"), "[*]"),
    "csv_bars": (lambda records: as_csv(records, "|"), "[*]"),
    "markdown_table": (as_table, "[*]"),
    "markdown": (as_sections, "sections[*]"),
    "labels": (as_labels, "[*]"),
    "yaml": (lambda records: yaml.safe_dump({"books": records}, sort_keys=False), "books[*]"),
    "xml": (as_xml, "books.book[*]"),
}


def read(text, known=None):
    """The format and the value, as for a tool whose format is `known`. For a refusal, None and the reason."""
    for name, parsed in parses(text, known):
        if parsed.refused:
            return None, parsed.refused
        if parsed.sure or name == known:
            return name, parsed.value
    return "text", None
