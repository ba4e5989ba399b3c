"""Groups findings into incidents and decides which of them are worth an alert."""
