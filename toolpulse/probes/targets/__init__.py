"""The ways to put a probe's question. Each has `ask(probe, client, traceparent)`, which gives a `Reply`."""
