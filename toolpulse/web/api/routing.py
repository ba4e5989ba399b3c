"""What every route of the API is made with: `router = api_router()`, and `return answer(document)`."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, Final, Generic, TypeVar

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from toolpulse.errors import ToolPulseError
from toolpulse.web import auth

PREFIX: Final = "/api/v1"
HEADERS: Final = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
MAX_BODY_BYTES: Final = 16 * 1024
USUAL_LIMIT: Final = 100
MAX_LIMIT: Final = 1000

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    total: int
    limit: int
    offset: int

    def document(self, describe: Callable[[Item], object]) -> dict[str, Any]:
        return vars(self) | {"items": [describe(item) for item in self.items]}


class _Paging:
    def __init__(
        self,
        limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = USUAL_LIMIT,
        offset: Annotated[int, Query(ge=0, lt=2**32)] = 0,
    ) -> None:
        self._limit, self._offset = limit, offset

    def of(self, items: Sequence[Item]) -> Page[Item]:
        return Page(items[self._offset : self._offset + self._limit], len(items), self._limit, self._offset)


Paging = Annotated[_Paging, Depends()]


def api_router(prefix: str = PREFIX) -> APIRouter:
    """Its routes need the read token. One that writes also takes `actor: auth.Writer`."""
    return APIRouter(prefix=prefix, route_class=_ApiRoute, dependencies=[Depends(auth.read)])


def answer(document: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(document), status, HEADERS, "application/json")


def explain(error: RequestValidationError) -> str:
    """Names what was wrong, and never repeats the input."""
    names = (
        next(str(part) for part in fault["loc"][::-1] if isinstance(part, str)) for fault in error.errors()
    )
    return " ".join(f"`{name}`: {fault['msg']}." for name, fault in zip(names, error.errors(), strict=True))


class _ApiRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_within_limits(request: Request) -> Response:
            # FastAPI reads a body before it checks the token.
            if "transfer-encoding" in request.headers:
                raise HTTPException(HTTPStatus.LENGTH_REQUIRED, "Send the body with a Content-Length.")
            if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
                raise HTTPException(413, f"A body may have up to {MAX_BODY_BYTES:,} bytes.")
            try:
                return await handle(request)
            except RequestValidationError as error:
                raise ToolPulseError(explain(error)) from None

        return handle_within_limits
