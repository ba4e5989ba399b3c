"""Delivers incidents to people, through a durable outbox."""
