"""Reads the body of an OTLP/HTTP trace request."""

import base64
import json
from typing import Any, Final

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from toolpulse.errors import ToolPulseError

PROTOBUF: Final = "application/x-protobuf"
JSON: Final = "application/json"

_IDS: Final = ("traceId", "spanId", "parentSpanId")
_HEX_LENGTHS: Final = (32, 16)


def read_request(body: bytes, media_type: str) -> ExportTraceServiceRequest:
    try:
        if media_type == PROTOBUF:
            return ExportTraceServiceRequest.FromString(body)
        document = json.loads(body, object_hook=_with_base64_ids)
        if not isinstance(document, dict):
            raise ValueError("not an object")
        return json_format.ParseDict(document, ExportTraceServiceRequest(), ignore_unknown_fields=True)
    except json.JSONDecodeError as error:
        raise ToolPulseError(f"The body is not JSON: {error}.") from None
    except (DecodeError, json_format.ParseError, ValueError, TypeError, RecursionError):
        # Their messages quote the body.
        raise ToolPulseError(f"The body is not an OTLP trace request in {media_type}.") from None


def plain(value: AnyValue) -> Any:
    """An attribute's value as JSON."""
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return {member.key: plain(member.value) for member in value.kvlist_value.values}
        case "bytes_value":
            return "<bytes>"
    return getattr(value, kind) if kind else None


def _with_base64_ids(message: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    for key in _IDS:
        if isinstance(text := message.get(key), str) and len(text) in _HEX_LENGTHS:
            message[key] = base64.b64encode(bytes.fromhex(text)).decode()
    return message
