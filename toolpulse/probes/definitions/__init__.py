"""Probe files: finding, reading and drafting them."""
