"""The mitmproxy addon that copies exchanges to the spool. It leaves parsing and the disk to others."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from mitmproxy import http
from mitmproxy.net.http.url import hostport

from toolpulse.capture.proxy import failures, headers
from toolpulse.capture.proxy.exchange import CAPTURE_ERROR, Exchange, Tap, new_id
from toolpulse.capture.proxy.hosts import Treatment, Treatments
from toolpulse.capture.proxy.own_traces import is_own_trace_export
from toolpulse.capture.proxy.shielding import Shield
from toolpulse.capture.proxy_setup.bypass import BypassWatch
from toolpulse.config import Settings
from toolpulse.redact import scrub_url
from toolpulse.redact.fingerprints import request_meta
from toolpulse.spool.writer import SpoolWriter

logger = logging.getLogger(__name__)

FlowHook = Callable[["Recorder", http.HTTPFlow], None]
Stream = Callable[[bytes], Any]


def _harmless(hook: FlowHook) -> FlowHook:
    """A fault in the hook costs the record, and nothing else."""

    @functools.wraps(hook)
    def guarded(recorder: "Recorder", flow: http.HTTPFlow) -> None:
        try:
            hook(recorder, flow)
        except Exception as error:
            recorder.lose(flow, error)

    return guarded


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self._proxy = settings.proxy
        self._treatments = Treatments(settings.proxy)
        self._labels = (
            {"environment": settings.environment} if "environment" in settings.model_fields_set else {}
        )
        self.bypass = BypassWatch(settings.data_dir)
        self._writer = SpoolWriter(
            settings.data_dir / "spool", settings.spool.max_bytes, settings.spool.max_age_seconds
        )
        self._shield = Shield(settings.data_dir)
        # Not in flow.metadata, which mitmproxy must be able to save.
        self._exchanges: dict[str, Exchange] = {}

    @_harmless
    def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        own = headers.strip_own(request)
        if flow.response or flow.error or is_own_trace_export(flow):  # refused, or answered by the proxy
            return
        # A small body is read before connecting, so that a refused call still has its arguments.
        if not headers.has_small_body(request):
            request.stream = request.stream or True
        host, port = headers.named_host(request), request.port
        treatment = self._treatments.of(host, port)
        if self.bypass.on or Treatment.PASS_THROUGH in (treatment, self._treatments.of(request.host, port)):
            return
        authority = hostport(request.scheme, f"[{host}]" if ":" in host else host, port)
        meta = {
            "id": new_id(),
            "time": request.timestamp_start,
            "method": request.method,
            "url": scrub_url(f"{request.scheme}://{authority}{request.path.removeprefix('*')}"),
            "request_headers": headers.kept(request.headers),
            **request_meta(request.path, request.headers.fields),
            **self._labels,
            **headers.labels(own, request),
        }
        request_limit = self._proxy.max_body_bytes
        if treatment is Treatment.MODEL_API:
            meta["model_api"] = True
            request_limit = self._proxy.max_model_request_bytes
        taps = Tap(request_limit, self._all_copies), Tap(self._proxy.max_body_bytes, self._all_copies)
        exchange = Exchange(self._writer, meta, *taps)
        exchange.shield = self._shield.cover(exchange, meta)
        self._exchanges[flow.id] = exchange
        if request.stream:
            _add_tap(request, exchange.request)

    @_harmless
    def request(self, flow: http.HTTPFlow) -> None:
        if (exchange := self._exchanges.get(flow.id)) and exchange.shield:
            exchange.shield.sent(flow)

    @_harmless
    def responseheaders(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        flow.response.stream = flow.response.stream or True
        if exchange := self._exchanges.get(flow.id):
            tap = exchange.answered(flow, flow.response)
            stream = self._until_bypassed(exchange) if exchange.events else tap
            if not callable(flow.response.stream):  # what another addon makes of an answer is unknown
                stream = self._shield.stand_before(stream, flow, exchange)
            _add_tap(flow.response, stream)

    @_harmless
    def response(self, flow: http.HTTPFlow) -> None:
        assert flow.response
        if exchange := self._exchanges.pop(flow.id, None):
            replacement = exchange.shield.judge_unsent(flow) if exchange.shield else None
            exchange.finished(flow, flow.response)
            flow.response = replacement or flow.response

    @_harmless
    def error(self, flow: http.HTTPFlow) -> None:
        assert flow.error
        if failures.is_ours(flow.error.msg):
            self.abandon(flow)
        elif exchange := self._exchanges.pop(flow.id, None):
            exchange.failed(flow, flow.error.msg)

    def done(self) -> None:
        self.bypass.close()
        self._writer.close()

    def abandon(self, flow: http.HTTPFlow) -> None:
        """Forgets an exchange that the proxy itself cuts off, which is no fault of the tool."""
        exchange = self._exchanges.pop(flow.id, None)
        if exchange and exchange.events:
            exchange.events.end()
        elif exchange:
            self._writer.count_loss("cut_off")

    def lose(self, flow: http.HTTPFlow, error: Exception) -> None:
        self._exchanges.pop(flow.id, None)
        self._writer.count_loss(CAPTURE_ERROR)
        logger.warning("A call was passed on but not recorded (%s).", type(error).__name__)

    def _all_copies(self) -> int:
        return sum(exchange.copied_bytes for exchange in self._exchanges.values())

    def _until_bypassed(self, exchange: Exchange) -> Stream:
        events = exchange.events
        assert events

        def tap(data: bytes) -> bytes:
            if self.bypass.on:
                events.end()
            return events(data)

        return tap


def _add_tap(message: http.Message, tap: Stream) -> None:
    """Keeps the stream callback of any addon that came before."""
    earlier = message.stream
    message.stream = (lambda data: earlier(tap(data))) if callable(earlier) else tap
