"""Many monitors on NATS JetStream. Nothing imports this package unless `fleet.servers` is set.

`sending` decodes a machine's spool, masks the secrets and publishes batches to one stream for each partition.
A `node` holds leases, in `jetstream`, on some `partitions`. Each of those is an ordinary data folder with an
ordinary monitor, which reads the stream as its `feed`. That folder is only a scratch copy: a commit counts
once its `snapshots` lie in the shared `storage` and the lease points at them, and acknowledgements and alerts
wait for that. Every node merges all the snapshots into a `view`, which is what commands and pages read.
"""

from importlib.util import find_spec

from toolpulse.errors import ToolPulseError

if not (find_spec("nats") and find_spec("minio")):
    raise ToolPulseError("A fleet needs the extra of that name. Install it with: pip install '.[fleet]'")
