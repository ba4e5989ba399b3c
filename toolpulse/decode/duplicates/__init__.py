"""Counts a call once when several sources report it."""

from toolpulse.decode.duplicates.filter import Twins

__all__ = ["Twins"]
