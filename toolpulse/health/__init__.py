"""Agent health: what agents' own transcripts say of how their runs went.

`reading` finds the files and counts what is new in them, and `scoring` makes a report of those counts.
`toolpulse health` does so `once`, and the `follower` does so for as long as ToolPulse runs.
"""
