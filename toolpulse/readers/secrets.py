"""Secrets that only a text's structure gives away, such as the cells below a column named `password`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

from toolpulse.calls import Parsed
from toolpulse.readers.registry import parses
from toolpulse.redact import MAX_SCANNED_TEXT, REDACTED, is_secret_key, redact, secret_items, secret_members
from toolpulse.redact.echoes import spellings

MOST_SECRETS: Final = 200
SHOWN_TEXT: Final = 600  # an example or a quotation shows no more of a text

_NAME = re.compile(r"[\w-]+(?: (?i:key|number|code|string)\b)?")


def example(value: Any) -> Any:
    """As `redact`, for a value whose strings may be tables or documents."""
    return redact(value, _shown_without_secrets)


def _shown_without_secrets(text: str) -> str:
    if "\n" not in text or not any(map(is_secret_key, _NAME.findall(text, 0, SHOWN_TEXT))):
        return text
    lines = text[:MAX_SCANNED_TEXT].rpartition("\n")[0] if len(text) > MAX_SCANNED_TEXT else text
    return without_named_secrets(lines or text)


def without_named_secrets(text: str, found: Iterable[Parsed] | None = None) -> str:
    """The text less what any reader finds under a secret name. `found` spares reading it again.

    Where a secret cannot be found in the text, as when it is folded over lines, nothing of the text is left.
    """
    readings = [parsed for _, parsed in parses(text)] if found is None else list(found)
    if len(text) > MAX_SCANNED_TEXT and not any(parsed.value for parsed in readings):
        # Too large or broken further on, but its start is what an example shows.
        readings = [parsed for _, parsed in parses(text[:MAX_SCANNED_TEXT].rpartition("\n")[0])]
    secrets = {secret for parsed in readings for secret in _secrets(parsed.value, secret=False)}
    if len(secrets) > MOST_SECRETS:
        return REDACTED
    spelled = [{each for each in spellings(secret) if each in text} for secret in secrets]
    if not all(spelled):
        return REDACTED
    longest_first = sorted(set().union(*spelled), key=lambda secret: (-len(secret), secret))
    return re.sub("|".join(map(re.escape, longest_first)), REDACTED, text) if spelled else text


def _secrets(value: Any, secret: bool) -> Iterator[str]:
    if type(value) is dict:
        paired = secret_members(value)
        for key, item in value.items():
            yield from _secrets(item, secret or is_secret_key(key) or key in paired)
    elif type(value) is list:
        places = secret_items(value)
        for place, item in enumerate(value):
            yield from _secrets(item, secret or place in places)
    elif secret and type(value) in (str, int, float) and value != "":
        yield str(value)
