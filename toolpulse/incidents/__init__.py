"""Follows findings from opening to ending, and groups them into incidents. Nothing here reads the clock."""
