"""Counts a call once when several sources report it."""

from toolpulse.decode.twins.filter import Twins

__all__ = ["Twins"]
