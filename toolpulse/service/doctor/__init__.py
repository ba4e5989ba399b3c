"""`toolpulse doctor`: finds what keeps ToolPulse from seeing calls or sending pages, and says how to mend it.

A check takes an `Installation` and yields diagnoses. Only `request` contacts anything but ToolPulse itself.
"""
