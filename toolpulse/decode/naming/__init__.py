"""Gives the tool behind a request its name."""
