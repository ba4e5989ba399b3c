"""The HTTP server: metrics, health, the dashboard and its API."""
