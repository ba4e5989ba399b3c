"""The Model Context Protocol.

`http` and `stdio` take messages off their transports. `pairing` pairs requests with replies, `results` reads
a tool's answer, and `catalog` follows `tools/list`, with `definitions` and `changes` to say what differs.
"""
