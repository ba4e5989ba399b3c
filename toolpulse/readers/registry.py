"""Every reader. Where two are sure of a text, the earlier one has it."""

from collections.abc import Iterator
from typing import Final

from toolpulse.answers.formats import is_html
from toolpulse.calls import Parsed
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.readers import delimited, json_text, labels, markdown, python, xml, yaml
from toolpulse.readers.interfaces import Reader, RefusedError, Text

READERS: Final[dict[str, Reader]] = {
    reader.name: reader
    for reader in (
        json_text.QUOTED_JSON,
        xml.XML,
        python.PYTHON,
        json_text.JSON_IN_TEXT,
        markdown.TABLE,
        markdown.DOCUMENT,
        yaml.YAML,
        delimited.TSV,
        delimited.CSV,
        delimited.SEMICOLONS,
        delimited.BARS,
        labels.LABELS,
    )
}

# The formats that no reader is for.
JSON: Final = "json"
TEXT: Final = "text"
HTML: Final = "html"
TITLES: Final = {JSON: "JSON", TEXT: "plain text", HTML: "HTML"} | {r.name: r.title for r in READERS.values()}


def parses(answer: str, first: str | None = None) -> Iterator[tuple[str, Parsed]]:
    """What each reader that takes the text makes of it, beginning with the reader `first`."""
    if is_html(answer):
        return
    text = Text(answer)
    for name in sorted(READERS, key=lambda name: name != first):
        try:
            parsed = READERS[name].read(text)
            if parsed and too_deep(parsed.value):
                raise RefusedError("too_deep")
        except RefusedError as refusal:
            parsed = Parsed(None, sure=False, refused=refusal.reason)
        except RecursionError:
            parsed = Parsed(None, sure=False, refused="too_deep")
        except ValueError:  # such as a number of 5,000 digits
            continue
        if parsed:
            yield name, parsed
