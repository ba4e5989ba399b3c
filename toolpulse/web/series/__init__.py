"""The series behind `/metrics`: of the watched tools, and of ToolPulse itself."""
