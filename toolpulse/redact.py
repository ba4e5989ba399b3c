"""Finds secrets and takes them out of URLs, text and JSON values.

This runs in the proxy's hot path and in agents' own processes, so it uses only the standard library.
Every pattern is anchored or bounded, so that no input makes it slow.
"""

import json
import math
import re
import zlib
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, Final, Literal
from urllib.parse import unquote

REDACTED: Final = "[redacted]"
URL_REDACTED: Final = "REDACTED"

MAX_EXAMPLE_TEXT: Final = 200
MAX_EXAMPLE_ITEMS: Final = 5
MAX_EXAMPLE_KEYS: Final = 60
MAX_EXAMPLE_DEPTH: Final = 12
MAX_EXAMPLE_VALUES: Final = 400
MAX_SCANNED_TEXT: Final = 4096
MAX_KEY_TEXT: Final = 100
MIN_TOKEN_LENGTH: Final = 20
# The share of neighbouring characters that differ in class. Random base 62 has 0.62, camelCase about 0.3.
MIN_TOKEN_CHURN: Final = 0.4
MIN_UNGUESSABLE_LENGTH: Final = 16

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_KEY = re.compile(
    r"""pass_?(?:word|wd|phrase|code)|secrets?(?![a-z])|credential|authorization|cookie
    |(?:api|access|private|secret|signing|encryption|licen[cs]e|subscription|client|app|application|auth
        |master|account|consumer|routing|integration|service|session|ssh|functions)_?keys?(?![a-z])
    |(?:access|refresh|auth|api)_tokens|connection_?string|card_?number|security_code|code_verifier
    |(?:^|_)(?:pwd|jwt|bearer|cvv|cvc|ssn|otp|totp|csrf|xsrf|dsn|hmac|mnemonic)(?:_|$)
    |(?:^|_)(?:o?auth|pass|pin|signature)$|token(?:_value|_string)?$""",
    re.VERBOSE,
)
# Keys that speak about a secret without holding one, and tokens that only mark a place in a listing.
_HARMLESS_KEY = re.compile(
    r"""_(?:count|type|name|length|enabled|required|at|expires|expiry|url|uri|endpoint|policy|status)$
    |^(?:has|is|num|requires)_
    |(?:page|next|prev|previous|continuation|pagination|sync|cursor|per|first|max|stop|eos|bos)_?token$""",
    re.VERBOSE,
)
# In a URL these names often hold a credential, and often the very thing that is asked for.
_DOUBTFUL_PARAMETER = re.compile(r"key|token|sid|ticket|(?:j|php)?sess(?:ion)?(?:[_-]?id)?", re.IGNORECASE)
_SECRET_PARAMETERS: Final = frozenset({"sig", "appid", "app_id", "pw", "assertion", "client_assertion"})
NAME_KEYS: Final = frozenset({"name", "key", "header", "field", "param", "parameter", "label"})

_KNOWN_SECRET = re.compile(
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

_URL = re.compile(r"(?<![A-Za-z0-9])[A-Za-z][A-Za-z0-9+]{1,20}://[^\s\"'<>\\]+")
_URL_PARTS = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://|//)?([^/?#]*)([^?#]*)(?:\?([^#]*))?")
_UNESCAPED_USERINFO = re.compile(r"^([A-Za-z][A-Za-z0-9+.-]*://)[^/?#:@\[]*:(?!\d*(?:[/?#]|$))[^@]*@")
_SUSPECT_PATH = re.compile(r"[^/]{16}|[;=]|hook|token|key|secret|password", re.IGNORECASE)
_SECRET_FOLLOWS = re.compile(r"(?:web)?hooks?|webhookb2|(?:api[_-]?)?(?:key|token)s?|secret|password", re.I)
_ALREADY_REDACTED = re.compile(rf"{URL_REDACTED}(?:-[0-9a-f]{{4,8}})?")
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]{2,64}+)(?:\\?["'])?[ \t]{0,4}(?:=>|[=>]|:(?!\d{2,5}/))[ \t]{0,4}"""
)
# Within a name, a bare colon comes before a port or a verb, as in auth:8080/token:refresh.
_PLAIN_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]{2,64}+)(?:=|: |["']: ?)""")
_FLAG = re.compile(r"(?<![\w-])--([\w-]{2,64}+) +(?!-)")
_ASSIGNED = re.compile(
    r"""\\"[^"]*"?|"(?:[^"\\]|\\.)*+"?|'[^']*'?|\[[^\]]*\]?|\{[^}]*\}?
    |(?:(?i:bearer|basic|token|digest)[ ]+)?[^\s,&"'<]+(?:(?<=;)[ ][^\s=]+=[^\s,"']+)*""",
    re.VERBOSE,
)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}+@(?:[\w-]{1,63}+\.){1,8}[A-Za-z]{2,24}\b")
_CARD = re.compile(r"(?<![\w.-])(?:[3-6]\d|2[2-7])\d\d(?:[ -]?\d){9,15}(?![\w-])", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_secret_key(key: str) -> bool:
    """Whether a field, header or parameter of this name holds a credential."""
    return _is_secret_key(key[-MAX_KEY_TEXT:])


def looks_secret(value: str) -> bool:
    """Whether this text is or holds a credential, going by its form alone."""
    value = value[:MAX_SCANNED_TEXT]
    if _KNOWN_SECRET.search(value):
        return True
    if "://" in value and any(scrub_url(url) != url.partition("#")[0] for url in _URL.findall(value)):
        return True
    return any(map(_is_random, _TOKEN.findall(value) + _BASE64.findall(value)))


def scrub_url(url: str) -> str:
    """The URL without userinfo, fragment, secret parameters and tokens in its path.

    What might be an id or a cursor leaves a short checksum behind, since requests that differ must not come
    to look like retries. Scrubbing twice changes nothing more.
    """
    if "@" in url:
        url = _UNESCAPED_USERINFO.sub(r"\1", url)
    parts = _URL_PARTS.match(url)
    assert parts  # every group may be empty
    scheme, authority, path, query = parts.groups("")
    if _SUSPECT_PATH.search(path):
        segments = path.split("/")
        path = "/".join(["", *(_scrub_segment(before, segment) for before, segment in pairwise(segments))])
    if query:
        query = "?" + "&".join(map(_scrub_parameter, query.split("&")))
    return scheme + authority.rpartition("@")[2] + path + query


def scrub_text(text: str, *, keep_ids: bool = False) -> str:
    """Free text without credentials, e-mail addresses and card numbers.

    Random-looking words go too, unless `keep_ids` says that the text is itself a name or an id.
    """
    if keep_ids and _ONE_WORD.fullmatch(text):  # as most ids are, which none of the other patterns can match
        return _KNOWN_SECRET.sub(REDACTED, text)
    text = _KNOWN_SECRET.sub(REDACTED, _URL.sub(lambda url: _scrub_link(url[0]), text))
    for pattern in (_PLAIN_ASSIGNMENT if keep_ids else _ASSIGNMENT, _FLAG):
        text = _scrub_assignments(text, pattern)
    if "@" in text:
        text = _EMAIL.sub("[email]", text)
    if not keep_ids:
        text = _CARD.sub(lambda number: "[card]" if _passes_luhn(number[0]) else number[0], text)
        for pattern in (_BASE64, _TOKEN):
            text = pattern.sub(lambda word: REDACTED if _is_random(word[0]) else word[0], text)
    return text


def valid_text(text: str) -> str:
    """The text with lone surrogates replaced, so that it can be written as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def excerpt(text: str, limit: int, *, keep_ids: bool = False) -> str:
    """The scrubbed start of a text of any length, as at most `limit` characters of valid UTF-8."""
    scrubbed = valid_text(scrub_text(text[:MAX_SCANNED_TEXT], keep_ids=keep_ids))
    if len(text) > MAX_SCANNED_TEXT:
        # The scan may have ended inside a secret, leaving too little of it to recognise.
        return scrubbed[: min(limit - 1, max(0, len(scrubbed) - MAX_KEY_TEXT))] + "…"
    return scrubbed if len(scrubbed) <= limit else scrubbed[: limit - 1] + "…"


def redact(value: Any) -> Any:
    """A small example of a JSON value that is fit to store. Whatever is shown keeps its type."""
    return _Example().of(value, 0, secret=False)


class _Example:
    def __init__(self) -> None:
        self._room = MAX_EXAMPLE_VALUES

    def of(self, value: Any, depth: int, secret: bool) -> Any:
        self._room -= 1
        if isinstance(value, str):
            return REDACTED if secret and value else self._text(value, depth)
        if isinstance(value, dict):
            return self._object(value, depth + 1, secret) if depth < MAX_EXAMPLE_DEPTH else {}
        if isinstance(value, list | tuple):
            return self._array(value, depth + 1, secret) if depth < MAX_EXAMPLE_DEPTH else []
        if isinstance(value, bool):
            return value
        if isinstance(value, int):
            return 0 if secret or is_card(value) else value
        if isinstance(value, float) and math.isfinite(value):
            return 0.0 if secret else value
        return None

    def _text(self, text: str, depth: int) -> str:
        if len(text) <= MAX_SCANNED_TEXT and text.lstrip().startswith(("{", "[", '"')):
            try:
                nested = self.of(json.loads(text), depth + 1, secret=False)
            except (ValueError, RecursionError):
                pass
            else:
                text = json.dumps(nested, ensure_ascii=False)
                return text if len(text) <= MAX_EXAMPLE_TEXT else text[: MAX_EXAMPLE_TEXT - 1] + "…"
        return excerpt(text, MAX_EXAMPLE_TEXT)

    def _object(self, value: dict[Any, Any], depth: int, secret: bool) -> dict[str, Any]:
        members = [(str(key), item) for key, item in islice(value.items(), MAX_EXAMPLE_KEYS)]
        names = {key for key, item in members if key.lower() in NAME_KEYS and names_secret(item)}
        example: dict[str, Any] = {}
        for key, item in members:
            if self._room <= 0:
                break
            shown = excerpt(key, MAX_KEY_TEXT)
            if shown in example:
                shown = f"{shown} {len(example)}"
            paired = bool(names) and key not in names
            example[shown] = self.of(item, depth, secret or paired or is_secret_key(key))
        return example

    def _array(self, items: list[Any] | tuple[Any, ...], depth: int, secret: bool) -> list[Any]:
        example: list[Any] = []
        named = False  # as in ["Authorization", "…"] and ["--password", "…"]
        for item in items[:MAX_EXAMPLE_ITEMS]:
            if self._room <= 0:
                break
            example.append(self.of(item, depth, secret or named))
            named = names_secret(item)
        return example


@lru_cache(maxsize=4096)
def _is_secret_key(key: str) -> bool:
    words = "_".join(_WORDS.findall(key)).lower()
    return bool(_SECRET_KEY.search(words)) and not _HARMLESS_KEY.search(words)


def names_secret(name: Any) -> bool:
    return isinstance(name, str) and len(name) <= MAX_KEY_TEXT and name.count(" ") < 3 and is_secret_key(name)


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


def is_card(number: int) -> bool:
    return 0 < number < 10**19 and bool(_CARD.fullmatch(str(number))) and _passes_luhn(str(number))


def _with_checksum(value: str) -> str:
    if _ALREADY_REDACTED.fullmatch(value):
        return value
    checksum = f"{zlib.crc32(value.encode(errors='replace')):08x}"
    # Half of it for a short value, so that trying every value doesn't single one out.
    return f"{URL_REDACTED}-{checksum if len(value) >= MIN_UNGUESSABLE_LENGTH else checksum[:4]}"


def _is_token(text: str) -> bool:
    if len(text) < MIN_UNGUESSABLE_LENGTH:
        return False
    return bool(_KNOWN_SECRET.search(text)) or any(
        map(_is_random, _TOKEN.findall(text) + _BASE64.findall(text))
    )


def _scrub_segment(before: str, segment: str) -> str:
    segment, *parameters = segment.split(";")
    # Slack's webhooks end in /T…/B…/secret.
    announced = _SECRET_FOLLOWS.fullmatch(before) or (before[:1] == "B" and before.isupper())
    wordlike = segment.replace("-", "").replace("_", "").isalpha() and segment.islower()
    if _is_token(unquote(segment)) or (announced and len(segment) >= MIN_UNGUESSABLE_LENGTH and not wordlike):
        segment = _with_checksum(segment)
    elif "=" in segment:
        segment = _scrub_parameter(segment)
    return ";".join([segment, *map(_scrub_parameter, parameters)])


def _scrub_parameter(parameter: str) -> str:
    name, equals, value = parameter.partition("=")
    if _is_token(name):
        return _with_checksum(parameter)
    if not value:
        return parameter
    kind = _parameter_kind(name[-MAX_KEY_TEXT:])
    if kind == "secret":
        value = URL_REDACTED
    elif kind == "doubtful" or (name == "code" and len(value) >= MIN_UNGUESSABLE_LENGTH):
        value = _with_checksum(value)
    else:
        text = unquote(value) if "%" in value else value
        if _is_token(text) or (("=" in text or ":" in text) and _holds_credential(text)):
            value = _with_checksum(value)
    return name + equals + value


@lru_cache(maxsize=4096)
def _parameter_kind(name: str) -> Literal["doubtful", "secret", "plain"]:
    key = unquote(name)
    if _DOUBTFUL_PARAMETER.fullmatch(key):
        return "doubtful"
    return "secret" if is_secret_key(key) or key.lower() in _SECRET_PARAMETERS else "plain"


def _holds_credential(text: str) -> bool:
    """For a parameter's value that is itself a URL, a query or JSON."""
    if any(is_secret_key(found[1]) or found[1] == "key" for found in _ASSIGNMENT.finditer(text)):
        return True
    return any("@" in url.split("/", 3)[2] for url in _URL.findall(text))


def _scrub_link(url: str) -> str:
    bare = url.rstrip(".,;)]}")
    return scrub_url(bare) + url[len(bare) :]


def _scrub_assignments(text: str, pattern: re.Pattern[str]) -> str:
    pieces, done = [], 0
    for name in pattern.finditer(text):
        secret = is_secret_key(name[1]) or name[0] in ("key=", "sig=")
        value = _ASSIGNED.match(text, name.end()) if secret and name.start() >= done else None
        if value and not _ALREADY_REDACTED.fullmatch(value[0].rstrip(".;)]}")):
            mark = value[0][0] if value[0][0] in "\"'" else ""
            pieces += [text[done : value.start()], mark, REDACTED, mark]
            done = value.end()
    return "".join([*pieces, text[done:]])
