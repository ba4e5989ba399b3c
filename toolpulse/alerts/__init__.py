"""Tells people about incidents.

`Outbox.reconcile` runs in the monitor's commit: `routing` says what each channel should believe, `records`
holds what it was last told, and a `Message` is queued for each difference. The `Dispatcher` runs one
`ChannelWorker` a channel, which turns messages into requests through `channels/` and retries them.
"""
