"""Mends the cases in which mitmproxy would break traffic that works without it.

Only this package touches mitmproxy's private parts, so it refuses to load on a release that it was not tested
with. To admit one, run the capture tests against it, then raise the limit here and in `pyproject.toml`.
"""

import re
from typing import TYPE_CHECKING

from mitmproxy import version

from toolpulse.errors import ToolPulseError

if TYPE_CHECKING:
    from mitmproxy.master import Master

OLDEST_TESTED = "11.0.2"
FIRST_UNTESTED = "12.4"


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)]


if not _numbers(OLDEST_TESTED) <= _numbers(version.VERSION) < _numbers(FIRST_UNTESTED):
    raise ToolPulseError(
        f"the proxy was not tested with mitmproxy {version.VERSION}, and could break calls with it; "
        f"run `pip install 'mitmproxy>={OLDEST_TESTED},<{FIRST_UNTESTED}'`"
    )


def apply(master: "Master") -> None:
    """Makes this process's mitmproxy use our layers. Its connections must then be `handler.Handler`s."""
    from mitmproxy.addons import next_layer
    from mitmproxy.proxy import layers
    from mitmproxy.proxy.layers import http

    from toolpulse.capture.proxy.repairs import http1, http2, pool, stream

    replacements = [
        (layers, "HttpLayer", pool.Pool),
        (next_layer, "HttpLayer", pool.Pool),
        (http, "HttpStream", stream.Stream),
        (http, "Http1Server", http1.AgentHttp1),
        (http, "Http1Client", http1.ToolHttp1),
        (http, "Http2Server", http2.AgentHttp2),
        (http, "Http2Client", http2.ToolHttp2),
        (http._http1, "make_body_reader", http1.body_reader),
    ]
    for module, name, replacement in replacements:
        setattr(module, name, replacement)
    master._legacy_log_events.uninstall()
