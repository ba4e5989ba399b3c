"""Finds the structure in an answer that is text, and gives it as a JSON value. No I/O, no clock."""
