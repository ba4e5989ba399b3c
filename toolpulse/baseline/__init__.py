"""What is normal for a tool: its history, how its calls correlate, accepted changes and pins."""
