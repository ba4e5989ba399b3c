"""Tells people about incidents.

`outbox.enqueue` runs in the monitor's commit: `routing` picks the channels, `grouping` picks the alert that
an incident belongs to, and a `Message` is queued. The `Courier` then runs one `Lane` a channel, which turns
messages into requests through a module of `channels/` and retries them. `status` reads how that went.
"""
