"""Takes secrets out of free text."""

import re
from collections.abc import Iterator
from typing import Final

from toolpulse.redact.forms import KNOWN_SECRET, REDACTED, holds_token, without_cards, without_random_words
from toolpulse.redact.names import MAX_KEY_TEXT, is_secret_key, stems_in
from toolpulse.redact.pairs import paired_spans
from toolpulse.redact.passwords import Span, password_spans, unquoted, without_passwords, without_spans
from toolpulse.redact.stand_ins import FILLER, STAND_IN
from toolpulse.redact.urls import ALREADY_REDACTED, ASSIGNMENT, URL, scrub_url, secrets_in_url

MAX_SCANNED_TEXT: Final = 4096
LOOKAHEAD: Final = 400  # how far past the end of an excerpt a secret is followed

# Most text is plain words. What has none of these holds nothing that the patterns below could find.
_SUSPECT = re.compile(
    rf"""[@=:>_'"($/{FILLER}-]|\d[ \d]{{12}}|[A-Za-z0-9+]{{20}}|ya29\.|SG\.|eyJ"""
    r"|(?i:bearer|basic|identified|login)\s"
)
_ONE_WORD = re.compile(r"[\w.-]+", re.ASCII)
# Within a name, a bare colon comes before a port or a verb, as in auth:8080/token:refresh.
_PLAIN_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]{2,64}+)(?:=|: |["']: ?|:\*\* |\*\*: )""")
_FLAG = re.compile(r"(?<![\w-])--?([A-Za-z][\w-]{1,63}+) +(?!-)")
_ASSIGNED = re.compile(
    r"""\\"[^"]*"?|"(?:[^"\\]|\\.)*+"?|[NEb]?'(?:[^'\\]|''|\\.)*+'?|\[[^\]]*\]?|\{[^}]*\}?
    |(?:(?i:bearer|basic|token|digest)[ ]+)?
     (?:[^\s,&"'<]|[,&](?![\s"']|[\w.%\[\]-]{1,64}[=:]|$))+(?:(?<=;)[ ][^\s=]+=[^\s,"']+)*""",
    re.VERBOSE,
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}+@(?:[\w-]{1,63}+\.){1,8}[A-Za-z]{2,24}\b")
_SURROGATE = re.compile("[\ud800-\udfff]")


def looks_secret(value: str) -> bool:
    """Whether this text is or holds a credential, going by its form alone."""
    value = value[:MAX_SCANNED_TEXT]
    if "://" in value and any(scrub_url(url) != url.partition("#")[0] for url in URL.findall(value)):
        return True
    return FILLER in value or holds_token(value) or bool(password_spans(value))


def scrub_text(text: str, *, keep_ids: bool = False) -> str:
    """Free text without credentials, e-mail addresses and card numbers.

    Random-looking words go too, unless `keep_ids` says that the text is itself a name or an id.
    """
    if not _SUSPECT.search(text):
        return text
    if keep_ids and _ONE_WORD.fullmatch(text):  # as most ids are, which none of the other patterns can match
        return KNOWN_SECRET.sub(REDACTED, text)
    if FILLER in text:
        text = STAND_IN.sub(REDACTED, text)
    if "://" in text:
        text = URL.sub(lambda url: _scrub_link(url[0]), text)
    text = KNOWN_SECRET.sub(REDACTED, without_passwords(text))
    text = without_spans(text, _named_spans(text, _PLAIN_ASSIGNMENT if keep_ids else ASSIGNMENT))
    if "@" in text:
        text = _EMAIL.sub("[email]", text)
    return text if keep_ids else without_random_words(without_cards(text))


def secrets_in_text(text: str) -> Iterator[str]:
    """Those that only their place gives away, and that would pass for ordinary words anywhere else."""
    if "://" in text:
        for url in URL.findall(text):
            yield from secrets_in_url(url)
    for start, end in (*password_spans(text), *_named_spans(text, _PLAIN_ASSIGNMENT)):
        yield text[start:end]


def valid_text(text: str) -> str:
    """The text with lone surrogates replaced, so that it can be written as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def excerpt(text: str, limit: int, *, keep_ids: bool = False) -> str:
    """The scrubbed start of a text of any length, as at most `limit` characters of valid UTF-8."""
    for scanned in (min(limit + LOOKAHEAD, MAX_SCANNED_TEXT), MAX_SCANNED_TEXT):
        scrubbed = valid_text(scrub_text(text[:scanned], keep_ids=keep_ids))
        if len(text) <= scanned:
            return scrubbed if len(scrubbed) <= limit else scrubbed[: limit - 1] + "…"
        if len(scrubbed) >= limit + LOOKAHEAD // 2:
            break
    # The scan may have ended inside a secret, leaving too little of it to recognise.
    return scrubbed[: min(limit - 1, max(0, len(scrubbed) - MAX_KEY_TEXT))] + "…"


def _scrub_link(url: str) -> str:
    bare = url.rstrip(".,;)]}")
    return scrub_url(bare) + url[len(bare) :]


def _named_spans(text: str, assignment: re.Pattern[str]) -> list[Span]:
    """The values of assignments, flags and pairs that have secret names."""
    if not ("=" in text or ":" in text or ">" in text or "-" in text) or not (
        stems_in(text) or "sig=" in text
    ):
        return []
    spans = paired_spans(text)
    for pattern in (assignment, _FLAG):
        done = 0
        for name in pattern.finditer(text):
            secret = is_secret_key(name[1]) or name[0] in ("key=", "sig=")
            value = _ASSIGNED.match(text, name.end()) if secret and name.start() >= done else None
            if value and not ALREADY_REDACTED.fullmatch(value[0].rstrip(".;)]}")):
                spans.append(value.span())
                done = value.end()
    return sorted(unquoted(text, span) for span in spans)
