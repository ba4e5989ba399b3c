"""Short texts that stand for an error or for nothing found.

The monitor learns these from many calls. With two or three answers there are only the words to go by.
They choose how a change is worded: a reply that they miss is still reported, as another text.
"""

import re
from typing import Final

from toolpulse.decode.framework_errors import is_framework_error

LONGEST_NOTHING: Final = 200

_NOTHING = re.compile(
    r"^\W*(?:no|nothing|0)\s|\b(?:not|none|nothing) found\b|\bfound (?:0|no|nothing)\b"
    r"|\b(?:no|0) (?:\w+ ){0,2}(?:found|results?|match(?:es)?)\b|^\W*\(?empty\)?\W*$",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"\W{0,3}(?:(?:MCP )?[\w.]*(?:error|exception)\b[^:\n]{0,60}:|traceback \(|failed to )", re.IGNORECASE
)


def says_nothing(text: str) -> bool:
    text = text.strip()
    return len(text) <= LONGEST_NOTHING and "\n" not in text and _NOTHING.search(text) is not None


def says_error(text: str) -> bool:
    return _ERROR.match(text) is not None or is_framework_error(text)
