"""Capture through mitmproxy.

`recorder` is the addon that copies exchanges to the spool. `stock` loads it into anyone's `mitmdump`.
`worker` runs it in a lean mitmproxy of our own, with the other modules here around it.
`repairs` holds all that reaches into mitmproxy's private parts.
"""
