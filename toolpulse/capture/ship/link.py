"""The exchange with the monitor. `http.client` heeds no proxy variable and follows no redirect."""

import contextlib
import http.client
import json
import math
import ssl
import time
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, Final

from toolpulse.capture.ship import batch
from toolpulse.capture.ship.target import Target
from toolpulse.errors import ToolPulseError
from toolpulse.shield import book

TIMEOUT_SECONDS: Final = 20.0  # of silence, not of a whole upload
SKEW_TOLERANCE_SECONDS: Final = 2.0
FRESH_SECONDS: Final = 10.0  # how long an answer vouches for the token and the clock
_MAX_ANSWER_BYTES: Final = 4096
_MAX_CAUSE: Final = 200
_PIECE_BYTES: Final = 64 * 1024


class RefusedError(ToolPulseError):
    """The batch itself was the trouble, so a smaller one may pass."""


class Link:
    def __init__(self, target: Target) -> None:
        self.skew = 0.0  # what to add to this machine's times
        self.edition: str | None = None  # of the monitor's rules for the shield, if it is one that has any
        self._target = target
        self._connection: http.client.HTTPConnection | None = None
        self._answered_at = -math.inf

    def greet(self, fresh_seconds: float = FRESH_SECONDS) -> None:
        """Tries the address and token and compares clocks, with an empty batch, unless that was just done."""
        if abs(time.time() - self._answered_at) > fresh_seconds:
            try:
                self.send([])
            except RefusedError as error:
                raise ToolPulseError(f"{error}; is that the monitor's web port?") from None

    def send(self, entries: Sequence[batch.Entry]) -> None:
        """Returns only once the monitor has them on its disk."""
        body = batch.pack(entries)
        self._answered_at, sent_at = -math.inf, time.time()
        try:
            status, answer = self._post(body)
        except ssl.SSLCertVerificationError as error:
            self.close()
            raise ToolPulseError(
                f"its certificate is not trusted ({error.verify_message}); see ship.ca_file"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise ToolPulseError(getattr(error, "strerror", None) or type(error).__name__) from None
        their_time = answer.get("time")
        # Any server can say 200, as a sign-in page does.
        if status != HTTPStatus.OK or answer.get("received") != len(entries) or type(their_time) is not float:
            self.close()
            raise self._refusal(status, answer)
        self._answered_at, self.edition = time.time(), answer.get("shield")
        self._compare_clocks(their_time - self._answered_at, their_time - sent_at)

    def fetch_rules(self) -> bytes | None:
        """The monitor's book of rules. None unless it comes whole, which must not hold up shipping."""
        try:
            connection = self._connection or self._connect()
            connection.request("GET", self._target.rules_path, headers=self._credentials())
            with connection.getresponse() as response:
                content = response.read(book.MAX_BYTES)
        except (OSError, http.client.HTTPException):
            return None
        finally:
            self.close()
        is_whole = response.headers.get("etag", "").removeprefix("W/") == f'"{book.edition(content)}"'
        return content if response.status == HTTPStatus.OK and is_whole else None

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _compare_clocks(self, least: float, most: float) -> None:
        """The skew lies between the two. Holding it steady keeps the gaps between records as they were."""
        for candidate in (self.skew, 0.0, (least + most) / 2):
            if least - SKEW_TOLERANCE_SECONDS <= candidate <= most + SKEW_TOLERANCE_SECONDS:
                self.skew = candidate
                return

    def _post(self, body: bytes) -> tuple[int, dict[str, Any]]:
        target = self._target
        headers = {"Content-Type": batch.MEDIA_TYPE, "Content-Length": str(len(body)), **self._credentials()}
        connection = self._connection or self._connect()
        pieces = (body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES))
        # A server may refuse a body and hang up before it has all of it. Its answer still says why.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            connection.request("POST", target.path, pieces, headers)
        with connection.getresponse() as response:
            text = response.read(_MAX_ANSWER_BYTES)
        if response.will_close:
            self.close()
        try:
            answer = json.loads(text)
        except ValueError:
            answer = None
        return response.status, answer if isinstance(answer, dict) else {}

    def _credentials(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._target.token}"} if self._target.token else {}

    def _connect(self) -> http.client.HTTPConnection:
        host, port, tls = self._target.host, self._target.port, self._target.tls
        self._connection = (
            http.client.HTTPSConnection(host, port, timeout=TIMEOUT_SECONDS, context=tls)
            if tls
            else http.client.HTTPConnection(host, port, timeout=TIMEOUT_SECONDS)
        )
        self._connection.connect()
        return self._connection

    def _refusal(self, status: int, answer: dict[str, Any]) -> ToolPulseError:
        if status == HTTPStatus.UNAUTHORIZED:
            return ToolPulseError("it answered 401; set TOOLPULSE_SHIP__TOKEN to its web.tokens.ingest")
        if status < HTTPStatus.BAD_REQUEST or status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
            return ToolPulseError(f"it answered {status}, but not as a monitor does; check ship.url")
        detail = str(answer.get("detail", ""))
        if self._target.token:
            detail = detail.replace(self._target.token, "[token]")
        cause = "".join(filter(str.isprintable, detail))[:_MAX_CAUSE].rstrip(".")
        blames_batch = status in (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        kind = RefusedError if blames_batch else ToolPulseError
        return kind(f"it answered {status} ({cause})" if cause else f"it answered {status}")
