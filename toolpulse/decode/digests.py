"""Short stand-ins for values that must be recognised again but not kept."""

import hashlib
import json
from typing import Any, Final

DIGEST_BYTES: Final = 8


def digest(*values: Any) -> str:
    """The same for equal JSON values, whatever the order of their keys."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.blake2b(text.encode(), digest_size=DIGEST_BYTES).hexdigest()
