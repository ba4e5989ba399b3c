"""ToolPulse learns what an agent's tools normally return, and says when that changes."""
