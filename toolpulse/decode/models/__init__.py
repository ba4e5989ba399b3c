"""Tool calls and results recovered from the traffic of model APIs.

A model asks for a tool in a response, and the result comes back in a later request. Each API has a module
that reads its items as `steps`; `pairing` counts each result once, and `protocol` keeps prompts out.
"""
