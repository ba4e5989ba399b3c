"""The marks of a text: its labels, keys, tags and headings, and how its characters look."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import islice
from typing import Any, Final, NamedTuple
from zlib import crc32

HEAD: Final = 16_000  # the characters that are searched, at the start and at the end of a text
TAIL: Final = 2_000
SAMPLE: Final = 2_000  # characters whose look is judged
SAMPLE_PER_VALUE: Final = SAMPLE // 4
MOST_VALUES: Final = 200  # of a JSON answer, to draw that sample from
FEWEST_LETTERS: Final = 8
SCRIPT_SHARE: Final = 0.3  # of the letters, since ids and addresses are Latin in any language
LATIN: Final = "Latin"

_NAME = r"[^\W\d_](?:[^\W\d]|[\u0900-\u0e7f/()'-]){0,30}+"
# Each pattern opens with one set of characters, which `re` looks for ten times as fast as for alternatives.
_FRAMED = rf"""["'\n|;<](?:
    (?<=["'])(?P<key>[^\W\d][\w-]{{0,40}}+)\\{{0,3}}["'][ ]?:
    |(?<=\n)\#{{1,6}}[ ]+(?P<heading>[^\W\d][^\n\d:]{{0,60}}+)
    |(?<=\n)(?:={{2,}}+|-{{3,}}+)[ ]?(?P<banner>[^\W\d][^\n\d=-]{{0,60}}+)
    |(?:(?<=\n)[ \t]{{0,16}}+(?:[-*•][ ]|\d{{1,3}}[.)][ ])?|(?<=[|;])[ ])\**+
        (?P<label>{_NAME}(?:[ ]{_NAME}){{0,3}}+)\**+[ ]?(?::(?=[\s*]|\Z)|\uff1a)
    |(?<=<)(?P<tag>[A-Za-z][A-Za-z_:]{{0,30}}+)[ />])"""
_MARK_BUT_SETTING = re.compile(_FRAMED, re.VERBOSE)
_MARK = re.compile(rf"{_FRAMED}|(?<![^\s(])(?P<setting>[A-Za-z_]{{2,30}}+)=", re.VERBOSE)
_SETTING_BACKWARDS = re.compile(r"=[A-Za-z_]{2,30}+[\s(]")
_NOUNS: Final = {"banner": "heading", "setting": "key"}
# The replacement character, control codes, and UTF-8 that was read as Latin-1 or Windows-1252.
_FOLLOWER = "\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore")
_CONTROLS = "\ufffd\0-\x06\x0e-\x1a"
_GARBLED = re.compile(
    f"[{_CONTROLS}ÂÃÐÑà-ï](?:(?<=[{_CONTROLS}])|(?<=[ÂÃÐÑ])[{_FOLLOWER}]|[{_FOLLOWER}]{{2}})"
)
_SOME_LETTERS = re.compile(f"(?:[^A-Za-z]*+[A-Za-z]){{{FEWEST_LETTERS}}}")
_SCRIPTS: Final = {"CJK": "Han or kana", "HIRAGANA": "Han or kana", "KATAKANA": "Han or kana"}


class Mark(NamedTuple):
    noun: str  # "label", "key", "heading" or "tag"
    name: str

    @property
    def hash(self) -> str:
        return _hash(self)


def marks(text: str) -> list[Mark]:
    """Each mark once, in the text's order."""
    if len(text) > HEAD + TAIL:
        text = f"{text[:HEAD]}\n{text[-TAIL:].partition(chr(10))[2]}"
    return list(_marks("\n" + text))


@lru_cache(maxsize=64)  # detection, signs and the shield each ask about a window's answers
def _marks(text: str) -> tuple[Mark, ...]:
    pattern = _MARK if "=" in text and _SETTING_BACKWARDS.search(text[::-1]) else _MARK_BUT_SETTING
    return tuple(dict.fromkeys(map(_mark, dict.fromkeys(pattern.findall(text)))))


@lru_cache(maxsize=4096)
def _mark(groups: tuple[str, ...]) -> Mark:
    group, name = next(each for each in zip(_MARK.groupindex, groups, strict=False) if each[1])
    return Mark(_NOUNS.get(group, group), name.strip())


@lru_cache(maxsize=4096)
def _hash(mark: Mark) -> str:
    return f"{crc32(f'{mark.noun} {mark.name}'.encode(errors='replace')) & 0xFFFFFF:06x}"


def prose(body: Any) -> str:
    """The start of a text, or of the strings in a JSON value that are more than a word."""
    if type(body) is str:
        return body[:SAMPLE]
    values = [body]
    for value in values:
        if type(value) is dict or type(value) is list:
            if len(values) >= MOST_VALUES:
                break
            values += islice(value.values() if type(value) is dict else value, MOST_VALUES // 4)
    texts = [
        text[:SAMPLE_PER_VALUE]
        for text in values
        if type(text) is str and (" " in text or not text.isascii())
    ]
    return "\n".join(texts)[:SAMPLE]


def is_garbled(text: str) -> bool:
    return _GARBLED.search(text) is not None


def script(text: str) -> str | None:
    """The writing system, or None for a text with too few letters."""
    if text.isascii():
        return LATIN if _SOME_LETTERS.match(text, 0, 200) else None
    scripts: Counter[str] = Counter()
    for letter, count in Counter(filter(str.isalpha, text)).items():
        name = unicodedata.name(letter, "LATIN").partition(" ")[0]
        scripts[_SCRIPTS.get(name) or name.title()] += count
    letters = scripts.total()
    if letters < FEWEST_LETTERS:
        return None
    return next(
        (n for n, count in scripts.most_common() if n != LATIN and count >= SCRIPT_SHARE * letters), LATIN
    )
