"""Finds transcripts and workspaces, and counts what happened in them."""
