"""The template of a short answer: its words, with numbers, ids, paths and echoed arguments masked."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, Final
from zlib import crc32

from toolpulse.answers.formats import MONTHS, is_html

LONGEST_REPLY: Final = 1000  # characters
LONGEST_PAGE: Final = 100_000  # of HTML, whose visible text may be short
MOST_VALUES: Final = 12  # in a JSON answer that is only a message, containers included
SHORTEST_ECHO: Final = 3
MOST_ECHOES: Final = 16
WORDS_PER_MASK: Final = 4
MASK: Final = 0

Template = tuple[int, ...]  # a hash for each word, too short to tell the word from

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, so two characters count as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_MARKUP = re.compile(
    r"<(script|style|svg)\b.*?(?:</\1|\Z)[^<>]*+>?|<!--.*?(?:-->|\Z)|<[^<>]*+>", re.DOTALL | re.IGNORECASE
)
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W\d_{_UNSPACED}]+|\0")
_PLACEHOLDER = re.compile(r"[^\d\0\[{(]{1,3}")  # such as N/A or a dash
_VARIABLE = re.compile(
    r"""(?<!\w)(?:'[^'\n]{0,80}'|"[^"\n]{0,80}"|`[^`\n]{0,80}`)(?!\w)
    |(?<![\w./\\@~%+=-])(?=[\w.~%+=-]*+[/\\@]|[A-Za-z_.~%+=-]*+\d|[\w-]++\.\w)[\w./\\@~%+=:?&-]++""",
    re.VERBOSE | re.ASCII,
)


def short_text(body: Any) -> str | None:
    """A short answer, the few words of a web page, or the sentences of small JSON that holds little else."""
    if type(body) is str:
        if len(body) <= LONGEST_PAGE and is_html(body):
            body = " ".join(html.unescape(_MARKUP.sub(" ", body)).split())
        text = body.strip() if len(body) <= LONGEST_REPLY else ""
        return (text[1:-1] if text[:1] == '"' == text[-1:] else text) or None
    if type(body) not in (dict, list):
        return None
    values, sentences, other = [body], [], 0
    for value in values:
        if (kind := type(value)) is dict or kind is list:
            if len(values) + len(value) > MOST_VALUES:
                return None
            values += value.values() if kind is dict else value
        elif kind is str and (" " in value or not value.isascii()):
            sentences.append(value)
        elif value is not None:
            other += min(len(str(value)), 8)
    text = " ".join(sentences).strip()
    return text if other < len(text) <= LONGEST_REPLY else None


def template(text: str, request: Any) -> Template:
    """Empty for a text without words of its own, such as a number or a path."""
    if _PLACEHOLDER.fullmatch(text):
        return (_word_hash(text),)
    text = _VARIABLE.sub("\0", _without_arguments(text, request))
    words = tuple(word for word, _ in groupby(map(_word_hash, _WORD.findall(text))))
    return words if any(words) else ()


def is_message(words: Template) -> bool:
    """Whether it is mostly words. A text with many numbers and ids has something to tell."""
    masks = words.count(MASK)
    return masks <= 1 + (len(words) - masks) // WORDS_PER_MASK


def _without_arguments(text: str, request: Any) -> str:
    for argument in sorted(islice(_texts(request, 3), MOST_ECHOES), key=len, reverse=True):
        at = text.find(argument)
        while at >= 0:
            before, after = text[:at], text[at + len(argument) :]
            if not any(edge.isascii() and edge.isalnum() for edge in (before[-1:], after[:1])):
                text = f"{before}\0{after}"
            at = text.find(argument, at + 1)
    return text


def _texts(value: Any, depth: int) -> Iterator[str]:
    if type(value) is str:
        if SHORTEST_ECHO <= len(value) <= LONGEST_REPLY:
            yield value
    elif depth and type(value) in (dict, list):
        for item in islice(value.values() if type(value) is dict else value, MOST_ECHOES):
            yield from _texts(item, depth - 1)


@lru_cache(maxsize=4096)
def _word_hash(word: str) -> int:
    word = word.casefold()
    return MASK if word == "\0" or word in MONTHS else crc32(word.encode()) % 0xFFFF + 1
