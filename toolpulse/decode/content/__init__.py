"""Turns bytes into values: compression, JSON and event streams."""
