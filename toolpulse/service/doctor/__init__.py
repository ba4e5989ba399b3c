"""`toolpulse doctor`: finds what keeps ToolPulse from seeing calls or sending pages, and says how to mend it.

A check takes a `Patient` and yields verdicts. Only `request` ever contacts anything but ToolPulse itself.
"""
