"""Agent health: what agents' own transcripts say of how their runs went.

`finding` lists the files, `scanner` reads what is new in them into the `ledger`, and `scoring` makes a
`report` of that. `toolpulse health` does so once, and the `follower` does so for as long as ToolPulse runs.
"""
