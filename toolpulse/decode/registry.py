"""Every decoder and protocol. The keys also name their saved state, so they never change."""

from typing import Final

from toolpulse.decode.conditions import ConditionDecoder
from toolpulse.decode.http.graphql import GraphQL
from toolpulse.decode.http.jsonrpc import JsonRpc
from toolpulse.decode.http.rest import Rest
from toolpulse.decode.interfaces import DecoderFactory, ProtocolFactory
from toolpulse.decode.mcp.http import McpHttp
from toolpulse.decode.mcp.stdio import McpStdio
from toolpulse.decode.models.protocol import ModelApis
from toolpulse.decode.otlp.decoder import SpanDecoder
from toolpulse.decode.probe_runs import ProbeRunDecoder
from toolpulse.decode.sdk import SdkDecoder
from toolpulse.decode.transcripts.calls import TranscriptDecoder

# By the kind of record. The kinds `http` and `http_chunk` go to the protocols.
DECODERS: Final[dict[str, DecoderFactory]] = {
    "condition": ConditionDecoder,
    "probe_run": ProbeRunDecoder,
    "sdk": SdkDecoder,
    "otlp": SpanDecoder,
    "mcp_stdio": McpStdio,
    "transcript": TranscriptDecoder,
}

# The first to claim an exchange gets it, and REST claims all.
PROTOCOLS: Final[dict[str, ProtocolFactory]] = {
    "models": ModelApis,
    "mcp": McpHttp,
    "jsonrpc": JsonRpc,
    "graphql": GraphQL,
    "rest": Rest,
}
