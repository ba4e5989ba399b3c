"""The demo, and the stand-ins that it runs on loopback."""
