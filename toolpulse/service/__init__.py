"""Runs the proxy, the monitor and the web server as processes that cannot take each other down."""
