"""Turns counts into findings. No I/O, no clock."""
