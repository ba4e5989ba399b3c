"""Counts a call once when several sources report it."""

from toolpulse.decode.duplicates.filter import DuplicateFilter

__all__ = ["DuplicateFilter"]
