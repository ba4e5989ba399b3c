"""Runs calls through profiling, detection and incidents, and commits the results."""
