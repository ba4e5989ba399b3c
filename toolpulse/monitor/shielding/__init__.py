"""Derives each broken tool's rule for the shield, and publishes the rules.

A tool's `guard` follows its open findings. It takes their `symptoms` from the alarms, the `usual` shape from
the baseline and the contract, and searches a few broken answers for `repairs`. What it arrives at is noted on
each finding, from which an incident's shield is derived. Only `publishing` does I/O.
"""
