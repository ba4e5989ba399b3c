"""The whole fleet as one data folder, for commands and pages."""
