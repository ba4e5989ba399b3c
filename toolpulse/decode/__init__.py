"""Turns spool records and recorded files into calls."""
