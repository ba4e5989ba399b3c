"""What a fleet keeps in NATS JetStream, and the connection to it."""
