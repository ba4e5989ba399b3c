"""Sends the same calls to two versions of a server, and says what an agent would notice.

A *side* is one version: a server to ask, or a snapshot of what it once said. The old side is asked before and
after the new one, and only what all of its answers agree on is held against the new.
"""
