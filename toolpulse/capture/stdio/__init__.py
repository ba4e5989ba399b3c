"""Capture of MCP servers on standard input and output. Standard library only."""
