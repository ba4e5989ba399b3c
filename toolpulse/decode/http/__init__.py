"""Exchanges over HTTP, and the protocols that need no package of their own."""
