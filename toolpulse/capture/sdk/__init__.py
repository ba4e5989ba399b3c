"""Capture inside an agent's own process. Standard library only, and no fault here may reach the agent."""
