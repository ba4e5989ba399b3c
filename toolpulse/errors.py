"""The error that users are meant to read."""


class ToolPulseError(Exception):
    """Bad input or a refused action. The message names the cause and, where there is one, the fix."""
