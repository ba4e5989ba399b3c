"""Measurements of ToolPulse, and the simulated traffic that they and the tests share."""
