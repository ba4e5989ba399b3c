"""The state of an HTTP/2 connection, made to outlive a GOAWAY and to hold senders back."""

from dataclasses import dataclass
from typing import Any

import h2.config
import h2.events
import hpack
from h2.stream import StreamState
from hyperframe.frame import GoAwayFrame
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection, SendH2Data

from toolpulse.capture.proxy.repairs.handler import CALLS_AT_ONCE

# The most that one stream's slow reader can leave in our memory. mitmproxy allows 2 GiB.
STREAM_WINDOW_BYTES = 1024**2
ANY_STREAM = 2**31 - 1


@dataclass
class GoAway(h2.events.Event):
    last_stream_id: int


class _TrimmingDecoder(hpack.Decoder):
    """For a space at the end of a value, as in a gRPC error's text, h2 would end the whole connection."""

    def decode(self, data: bytes, raw: bool = False) -> list[Any]:
        fields: Any = super().decode(data, raw)
        return [type(field)(field[0], field[1].strip(b" \t")) for field in fields]


class Frames(BufferedH2Connection):
    def __init__(self, config: h2.config.H2Configuration) -> None:
        super().__init__(config)
        self.decoder = _TrimmingDecoder()
        self.local_settings.initial_window_size = STREAM_WINDOW_BYTES
        self.local_settings.max_concurrent_streams = CALLS_AT_ONCE
        self.local_settings.acknowledge()

    def may_receive(self, stream_id: int) -> bool:
        stream = self.streams.get(stream_id)
        receiving = (StreamState.OPEN, StreamState.HALF_CLOSED_LOCAL)
        return stream is not None and stream.state_machine.state in receiving

    def discard(self, stream_id: int) -> None:
        """Closes a stream that the other end has ignored, without telling it."""
        self.stream_buffers.pop(stream_id, None)
        if (stream := self.streams.get(stream_id)) and not stream.closed:
            stream.reset_stream()

    def send_data(
        self, stream_id: int, data: bytes, end_stream: bool = False, pad_length: None = None
    ) -> None:
        # A peer that lowers its initial window, as gRPC does, can leave a stream less than nothing.
        size = self.max_outbound_frame_size
        if len(data) <= size and self.local_flow_control_window(stream_id) < 0:
            self.stream_buffers[stream_id].append(SendH2Data(data, end_stream))
        else:
            super().send_data(stream_id, data, end_stream)

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Any], list[Any]]:
        """h2 would refuse every later frame, though they hold the answers to calls that the tool has run."""
        return [], [GoAway(frame.last_stream_id)]


def goaway_notice() -> bytes:
    """Asks the other end to open no more streams, and promises to serve those that are on their way."""
    return bytes(GoAwayFrame(last_stream_id=ANY_STREAM).serialize())
