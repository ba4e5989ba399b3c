"""A tool may quote a secret argument in its error or its answer, where no name or form gives it away."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Final

from toolpulse.redact import MAX_EXAMPLE_DEPTH, MAX_EXAMPLE_KEYS, REDACTED, is_secret_key

SHORTEST_SECRET: Final = 4
MOST_SECRETS: Final = 32


def without_echoes(value: Any, arguments: Any) -> Any:
    """The JSON value, without any text that stands under a secret name in `arguments`."""
    secrets = set(islice(_secrets(arguments, 0, secret=False), MOST_SECRETS))
    return _without(value, sorted(secrets, key=len, reverse=True), 0) if secrets else value


def _secrets(value: Any, depth: int, secret: bool) -> Iterator[str]:
    if isinstance(value, str):
        if secret and len(value) >= SHORTEST_SECRET:
            yield value
    elif isinstance(value, dict) and depth < MAX_EXAMPLE_DEPTH:
        for key, item in islice(value.items(), MAX_EXAMPLE_KEYS):
            yield from _secrets(item, depth + 1, secret or is_secret_key(str(key)))
    elif isinstance(value, list | tuple) and depth < MAX_EXAMPLE_DEPTH:
        for item in value[:MAX_EXAMPLE_KEYS]:
            yield from _secrets(item, depth + 1, secret)


def _without(value: Any, secrets: list[str], depth: int) -> Any:
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, REDACTED)
    elif isinstance(value, dict) and depth < MAX_EXAMPLE_DEPTH:
        return {key: _without(item, secrets, depth + 1) for key, item in value.items()}
    elif isinstance(value, list) and depth < MAX_EXAMPLE_DEPTH:
        return [_without(item, secrets, depth + 1) for item in value]
    return value
