"""Known questions, asked on a schedule, with an expectation.

`definitions` turns YAML into probes. `runner` asks one of the `targets`, and applies the `checks`.
`scheduler` decides when, and `recording` stores each run and states its conditions to the monitor.
"""
