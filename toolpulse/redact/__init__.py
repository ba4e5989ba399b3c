"""The one set of rules for what is secret, for every table and output.

Text that is to be stored goes through `excerpt`, and a JSON value through `redact`. This runs in the proxy's
hot path and in agents' own processes, so it uses only the standard library. Every pattern is anchored or
bounded, so that no input makes it slow.
"""

from toolpulse.redact.echoes import without_echoes
from toolpulse.redact.examples import MAX_EXAMPLE_TEXT, redact
from toolpulse.redact.forms import REDACTED, is_card
from toolpulse.redact.names import is_secret_key, names_secret
from toolpulse.redact.pairs import secret_items, secret_members
from toolpulse.redact.text import MAX_SCANNED_TEXT, excerpt, looks_secret, scrub_text, valid_text
from toolpulse.redact.urls import URL_REDACTED, scrub_url

__all__ = [
    "MAX_EXAMPLE_TEXT",
    "MAX_SCANNED_TEXT",
    "REDACTED",
    "URL_REDACTED",
    "excerpt",
    "is_card",
    "is_secret_key",
    "looks_secret",
    "names_secret",
    "redact",
    "scrub_text",
    "scrub_url",
    "secret_items",
    "secret_members",
    "valid_text",
    "without_echoes",
]
