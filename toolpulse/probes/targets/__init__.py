"""The ways to put a probe's question. Each has `ask(probe, wire, traceparent)`, which gives a `Reply`."""
