"""Secrets that their form gives away: well-known prefixes, random-looking words and card numbers."""

import re
from itertools import pairwise
from typing import Final

REDACTED: Final = "[redacted]"
MIN_TOKEN_LENGTH: Final = 20
# The share of neighbouring characters that differ in class. Random base 62 has 0.62, camelCase about 0.3.
MIN_TOKEN_CHURN: Final = 0.4
MIN_UNGUESSABLE_LENGTH: Final = 16

KNOWN_SECRET = re.compile(
    r"""-----BEGIN[A-Z ]{0,30}PRIVATE[ ]KEY[\s\S]*?(?:-----END[A-Z ]{0,40}-----|\Z)
    |(?<![A-Za-z0-9_-])eyJ[\w-]{6,}+\.[\w-]{2,}+(?:\.[\w-]*+){0,3}
    |(?<![A-Za-z0-9])(?:
        (?i:bearer)[ ]+(?=[\w.~+/-]{0,40}[\d_-]|[\w.~+/-]{20})[\w.~+/-]{4,}=*
        |Basic[ ]+(?=.[A-Za-z0-9+/]{0,40}[A-Z0-9=])[A-Za-z0-9+/]{8,}=*
        |sk-(?:(?:ant|proj|live|test)-[\w-]{6,}|(?=[\w-]{0,40}[A-Z\d])[\w-]{16,})
        |[sr]k_(?:live|test)_\w{6,}|whsec_\w{10,}|gh[pousr]_\w{16,}|github_pat_\w{16,}
        |(?:glpat|xox[a-z]|xapp|tvly|pplx)-[\w-]{10,}|pypi-AgE[\w-]{16,}
        |(?:hf|npm|gsk|shpat|ntn|lin_api|dop_v1)_[A-Za-z0-9]{24,}
        |(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{16,}|SG\.[\w-]{16,}\.[\w-]{16,}
        |(?:bot)?\d{6,12}:[\w-]{30,}
    )""",
    re.VERBOSE | re.ASCII,
)
_TOKEN = re.compile(rf"[A-Za-z0-9+_-]{{{MIN_TOKEN_LENGTH},}}=*")
_ONE_WORD = re.compile(r"[\w.-]+", re.ASCII)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{40,}=*")
_LONG_HEX = re.compile(r"[0-9a-fA-F]{32}")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_CLASSES: Final = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", "a" * 26 + "A" * 26 + "0" * 10, "+/_-="
)
_CARD = re.compile(r"(?<![\w.-])(?:[3-6]\d|2[2-7])\d\d(?:[ -]?\d){9,15}(?![\w-])", re.ASCII)


def holds_token(text: str) -> bool:
    return bool(KNOWN_SECRET.search(text)) or any(
        map(_is_random, _TOKEN.findall(text) + _BASE64.findall(text))
    )


def without_random_words(text: str) -> str:
    for pattern in (_BASE64, _TOKEN):
        text = pattern.sub(lambda word: REDACTED if _is_random(word[0]) else word[0], text)
    return text


def without_cards(text: str) -> str:
    return _CARD.sub(lambda number: "[card]" if _passes_luhn(number[0]) else number[0], text)


def is_card(number: int) -> bool:
    return 0 < number < 10**19 and bool(_CARD.fullmatch(str(number))) and _passes_luhn(str(number))


def _is_random(word: str) -> bool:
    if _LONG_HEX.search(word):
        return True
    if _UUID.search(word):
        word = _UUID.sub("", word)
    classes = word.translate(_CLASSES)
    if len(classes) < MIN_TOKEN_LENGTH:
        return False
    if "0" in classes and max(map(len, re.split("[-_/+]", word))) >= MIN_TOKEN_LENGTH:
        # Long and unbroken: a name has one or two numbers in it, a token has them throughout.
        digit_runs = classes.count("0a") + classes.count("0A")
        if digit_runs >= 3:
            return True
    changes = sum(left != right for left, right in pairwise(classes))
    # Capitalised words change class often too, but seldom have two capitals in a row.
    return changes >= MIN_TOKEN_CHURN * len(classes) and "a" in classes and classes.count("AA") >= 2


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
