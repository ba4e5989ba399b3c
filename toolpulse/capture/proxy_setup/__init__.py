"""What the proxy shares with commands and agents: its address, its certificates and its bypass switch."""
