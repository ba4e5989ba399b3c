"""Takes secrets out of URLs."""

import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Final, Literal
from urllib.parse import unquote, unquote_plus

from toolpulse.redact.forms import MIN_UNGUESSABLE_LENGTH, holds_token, is_card
from toolpulse.redact.names import MAX_KEY_TEXT, is_secret_key
from toolpulse.redact.pairs import paired_spans, role_of, secret_members
from toolpulse.redact.passwords import password_spans

URL_REDACTED: Final = "REDACTED"
CARD_CHECKSUM_DIGITS: Final = 4

# In a URL these names often hold a credential, and often the very thing that is asked for.
_DOUBTFUL_PARAMETER = re.compile(r"key|token|sid|ticket|(?:j|php)?sess(?:ion)?(?:[_-]?id)?", re.IGNORECASE)
_SECRET_PARAMETERS: Final = frozenset({"sig", "appid", "app_id", "pw", "assertion", "client_assertion"})

URL = re.compile(r"(?<![A-Za-z0-9])[A-Za-z][A-Za-z0-9+]{1,20}://[^\s\"'<>\\]+")
_URL_PARTS = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://|//)?([^/?#]*)([^?#]*)(?:\?([^#]*))?")
_UNESCAPED_USERINFO = re.compile(r"^([A-Za-z][A-Za-z0-9+.-]*://)[^/?#:@\[]*:(?!\d*(?:[/?#]|$))[^@]*@")
_SUSPECT_PATH = re.compile(r"[^/]{16}|[;=]|hook|token|key|secret|password", re.IGNORECASE)
_SECRET_FOLLOWS = re.compile(r"(?:web)?hooks?|webhookb2|(?:api[_-]?)?(?:key|token)s?|secret|password", re.I)
ALREADY_REDACTED = re.compile(rf"{URL_REDACTED}(?:-[0-9a-f]{{4,8}})?")
ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]{2,64}+)(?:\\?["']|\*\*|`)?[ \t]{0,4}"""
    r"(?:=>|[=>]|:\*\*(?= )|:(?!\d{2,5}/))[ \t]{0,4}"  # Markdown makes a label bold with or without its colon
)
_GAP = r"(?:[ +-]|%20)"
_CARD = re.compile(
    r"[2-6](?:(?<![A-Za-z0-9].)(?<!\d[.-].)|(?<=%[0-9A-Fa-f]{2}.))\d{3}"
    rf"(?:\d{{9,15}}|(?:{_GAP}\d{{4}}){{3}}(?:{_GAP}\d{{3}})?|{_GAP}\d{{6}}{_GAP}\d{{4,5}})(?![A-Za-z0-9]|[.-]\d)",
    re.ASCII,
)
_CARD_DIGITS = re.compile(r"%20|(\d)")
# Each name and value is too short to be a token.
_SHORT_PARAMETERS = re.compile(r"(?:[\w-]{1,15}=(?:[\d.]{16,19}+|[\w.-]{0,15}+)(?:&|\Z)){1,32}", re.ASCII)
_NAME = re.compile(r"([\w-]+)=")
_USERINFO_PASSWORD = re.compile(
    r"[A-Za-z][A-Za-z0-9+.-]*://[^/?#:@\[]*:(?!\d*(?:[/?#]|$))([^@]*(?:@[^/?#@]*)*)@"
)


def scrub_url(url: str) -> str:
    """The URL without userinfo, fragment, secret parameters, card numbers and tokens in its path.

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
    if query and not _is_plain(query):
        query = "&".join(map(_scrub_parameter, _without_paired_values(query.split("&"))))
    return scheme + authority.rpartition("@")[2] + _CARD.sub(_zeroed, f"{path}?{query}" if query else path)


def secrets_in_url(url: str) -> Iterator[str]:
    """The password and the secret parameters that `scrub_url` takes out, as the server reads them."""
    if "@" in url and (found := _USERINFO_PASSWORD.match(url)):
        yield unquote(found[1])
    if _is_plain(query := url.partition("#")[0].partition("?")[2]):
        return
    parameters = query.split("&")
    for parameter, shown in zip(parameters, _without_paired_values(parameters), strict=True):
        name, _, value = parameter.partition("=")
        if not value or ALREADY_REDACTED.fullmatch(value):
            continue
        text = unquote_plus(value)
        if shown != parameter or _parameter_kind(name[-MAX_KEY_TEXT:]) != "plain":
            yield from {text, value}
        else:
            yield from (text[start:end] for start, end in password_spans(text))


def _is_plain(query: str) -> bool:
    """As most are: short words and numbers under harmless names. It spares the proxy all other tests."""
    return _SHORT_PARAMETERS.fullmatch(query) is not None and _are_harmless(tuple(_NAME.findall(query)))


@lru_cache(maxsize=1024)
def _are_harmless(names: tuple[str, ...]) -> bool:
    return all(
        _parameter_kind(name) == "plain" and name != "code" and role_of(name) != "value" for name in names
    )


def _with_checksum(value: str) -> str:
    if ALREADY_REDACTED.fullmatch(value):
        return value
    checksum = f"{zlib.crc32(value.encode(errors='replace')):08x}"
    # Half of it for a short value, so that trying every value doesn't single one out.
    return f"{URL_REDACTED}-{checksum if len(value) >= MIN_UNGUESSABLE_LENGTH else checksum[:4]}"


def _is_token(text: str) -> bool:
    return len(text) >= MIN_UNGUESSABLE_LENGTH and holds_token(text)


def _zeroed(found: re.Match[str]) -> str:
    """Still a number, since one long id in ten passes for a card, and its field must keep its format."""
    digits = "".join(_CARD_DIGITS.findall(found[0]))
    if digits[0] == "0" or not is_card(int(digits)):
        return found[0]
    return f"{zlib.crc32(digits.encode()) % 10**CARD_CHECKSUM_DIGITS:0{len(digits)}d}"


def _without_paired_values(parameters: list[str]) -> list[str]:
    """As in `?name=password&value=…`."""
    if len(parameters) < 2:
        return parameters
    members = dict(parameter.partition("=")[::2] for parameter in parameters)
    hidden = [key for key in secret_members(members) if role_of(key) == "value" and members[key]]
    return [
        f"{key}={URL_REDACTED}" if (key := parameter.partition("=")[0]) in hidden else parameter
        for parameter in parameters
    ]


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
        if (
            _is_token(text)
            or (("=" in text or ":" in text) and _holds_credential(text))
            or password_spans(text.replace("+", " "))
        ):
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
    if any(is_secret_key(found[1]) or found[1] == "key" for found in ASSIGNMENT.finditer(text)):
        return True
    return bool(paired_spans(text)) or any("@" in url.split("/", 3)[2] for url in URL.findall(text))
