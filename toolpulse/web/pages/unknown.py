"""Answers a path that no route has."""

from http import HTTPStatus
from typing import Final

from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from toolpulse.web.pages.rendering import Links, problem

FOR_PROGRAMS: Final = ("api", "v1")


def answer(request: Request, error: Exception) -> Response:
    """A redirect is relative, since a proxy in front may have taken a prefix off the path."""
    links, path = Links(request), request.scope["raw_path"].decode("latin-1")
    is_routed = "endpoint" in request.scope
    if not is_routed and path.endswith("/") and "//" not in path:
        query = request.url.query
        return RedirectResponse(links.to(path.strip("/")) + (f"?{query}" if query else ""))
    if is_routed or request.method != "GET" or links.section in FOR_PROGRAMS:
        return JSONResponse({"detail": getattr(error, "detail", "")}, HTTPStatus.NOT_FOUND)
    return problem(request, HTTPStatus.NOT_FOUND, "There is no page at this address.")
