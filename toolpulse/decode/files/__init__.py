"""Reads recorded traffic: call logs, HAR and mitmproxy dumps. A new format is a line in `registry`."""

from toolpulse.decode.files.reader import read_files

__all__ = ["read_files"]
