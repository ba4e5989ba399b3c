"""Knows the texts that agent frameworks give a model in place of a failed tool's result."""

import re
from typing import Final

_STARTS: Final = re.compile(
    # The OpenAI Agents SDK.
    r"An error occurred while (?:running the tool|parsing tool arguments)"
    r"|Tool '[^'\n]{1,200}' timed out after [\d.e+-]{1,20} seconds\.\Z"
    # LangChain.
    r"|Error (?:invoking|executing) tool '|Error invoking tool "
    r"|Error: \S{1,200} is not a valid tool, try one of \["
)
_ENDS: Final = (
    "Please fix your mistakes.",  # LangChain
    "\n\nFix the errors and try again.",  # Pydantic AI
)


def is_framework_error(text: str) -> bool:
    return text.endswith(_ENDS) or _STARTS.match(text) is not None
