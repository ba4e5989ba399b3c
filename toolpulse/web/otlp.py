"""Receives OTLP/HTTP traces, and spools their tool spans."""

from http import HTTPStatus
from typing import Final

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from toolpulse.capture.local import spool_writer
from toolpulse.compression import Inflater, UnreadableError
from toolpulse.config import Settings
from toolpulse.decode.content.bodies import media_type
from toolpulse.decode.otlp.conventions import tool_records
from toolpulse.decode.otlp.wire import JSON, PROTOBUF, read_request
from toolpulse.errors import ToolPulseError
from toolpulse.web import auth
from toolpulse.web.dependencies import CurrentSettings

MAX_REQUEST_BYTES: Final = 64 * 1024**2
RETRY_AFTER_SECONDS: Final = 2
TOO_LARGE: Final = f"A request may hold {MAX_REQUEST_BYTES >> 20} MiB, decompressed. Send smaller batches."
UNUSABLE: Final = "A tool span needs a convention that ToolPulse knows, a tool's name, ids and a start time."

router = APIRouter(dependencies=[Depends(auth.ingest)])


@router.post("/v1/traces")
async def traces(request: Request, settings: CurrentSettings) -> Response:
    media = media_type(request.headers)
    if media not in (PROTOBUF, JSON):
        return _refusal(JSON, HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Send {PROTOBUF} or {JSON}.")
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        return _too_large(media, settings)
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_REQUEST_BYTES:
            return _too_large(media, settings)
    encoding = request.headers.get("content-encoding", "")
    return await run_in_threadpool(_receive, bytes(body), encoding, media, settings)


def _receive(body: bytes, encoding: str, media: str, settings: Settings) -> Response:
    writer = spool_writer(settings.data_dir)
    try:
        spans = read_request(Inflater(encoding).feed(body, MAX_REQUEST_BYTES), media)
    except (UnreadableError, ToolPulseError) as error:
        if isinstance(error, UnreadableError) and error.reason == "too_large":
            return _too_large(media, settings)
        writer.count_loss("bad_otlp_request")
        cause = str(error) if isinstance(error, ToolPulseError) else "The body's compression is damaged."
        return _refusal(media, HTTPStatus.BAD_REQUEST, cause)
    reply = ExportTraceServiceResponse()
    for record in tool_records(spans, settings.decode.max_body_bytes):
        if record is None:
            writer.count_loss("bad_span")
            reply.partial_success.rejected_spans += 1
            reply.partial_success.error_message = UNUSABLE
        elif not writer.append(record):  # the spans before it will come again, and count once
            busy = _refusal(media, HTTPStatus.SERVICE_UNAVAILABLE, "The spool is behind. Try again.")
            busy.headers["retry-after"] = str(RETRY_AFTER_SECONDS)
            return busy
    if media == JSON:
        return JSONResponse(json_format.MessageToDict(reply))
    return Response(reply.SerializeToString(), media_type=PROTOBUF)


def _too_large(media: str, settings: Settings) -> Response:
    spool_writer(settings.data_dir).count_loss("bad_otlp_request")
    return _refusal(media, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_LARGE)


def _refusal(media: str, status: HTTPStatus, cause: str) -> Response:
    if media == JSON:
        return JSONResponse({"message": cause}, status)
    # OTLP asks for a google.rpc.Status, which has its message in the same field as this type does.
    encoded = ExportTracePartialSuccess(error_message=cause).SerializeToString()
    return Response(encoded, status, media_type=PROTOBUF)
