"""Reads recordings: call logs, HAR, mitmproxy dumps and transcripts. A new format is a line in `registry`."""
