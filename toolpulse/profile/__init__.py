"""Turns calls into counts per field. No I/O, no clock."""
