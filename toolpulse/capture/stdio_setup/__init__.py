"""Puts `toolpulse mcp` in front of the servers in MCP clients' settings files, and takes it out again."""
