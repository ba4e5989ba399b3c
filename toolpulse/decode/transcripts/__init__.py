"""Reads agents' own transcripts.

`containers` finds the transcripts in a file and yields their lines. A `Reader` hands each line to the dialect
that it recognised, which states what happened as `events`. A new dialect is a module and a line in `reader`.
"""
