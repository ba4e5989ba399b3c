"""Known questions, asked on a schedule, with an expectation.

`loading` turns YAML into probes. `runner` asks a target and applies `checks`, `tool_use` and the `judge`.
`scheduler` decides when, and `recording` stores each run and states its conditions to the monitor.
"""
