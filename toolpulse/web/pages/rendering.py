"""What every page is made with: `router = page_router()`, and `return render(request, "name.html", ...)`.

The policy below allows no inline script or style, `style` attributes included.
"""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any, Final
from urllib.parse import quote, urlencode

import jinja2
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from markupsafe import Markup

from toolpulse.calls import DEFAULT_ENVIRONMENT
from toolpulse.errors import ToolPulseError
from toolpulse.web import auth
from toolpulse.web.api.routing import explain
from toolpulse.web.pages import assets, formats
from toolpulse.web.pages.navigation import NAVIGATION
from toolpulse.web.standing import incident_badges

HEADERS: Final = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def _visible(value: object) -> object:
    if not isinstance(value, str):
        return value
    shown = formats.spelled_out(value)
    return Markup(shown) if isinstance(value, Markup) else shown


TEMPLATES: Final = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters.update(formats.FILTERS)
TEMPLATES.globals.update(
    NAVIGATION=NAVIGATION,
    ASSETS=assets.VERSION,
    DEFAULT_ENVIRONMENT=DEFAULT_ENVIRONMENT,
    incident_badges=incident_badges,
)


class Links:
    """Addresses relative to the page being drawn. Templates have this as `links`."""

    def __init__(self, request: Request) -> None:
        self._query = dict(request.query_params)
        self._root = "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"
        self.section: str = request.scope["path"].split("/")[1]

    def to(self, path: str, **query: object) -> str:
        given = {name: value for name, value in query.items() if value is not None}
        return self._root + path + (f"?{urlencode(given)}" if given else "")

    def here(self, **changes: object) -> str:
        """This page with other parameters. None removes one."""
        return "?" + urlencode({k: v for k, v in (self._query | changes).items() if v is not None})

    def tool(self, name: str, environment: str | None = None) -> str:
        return self.to("tool", name=name, environment=environment)

    def incident(self, incident_id: str) -> str:
        return self.to(f"incidents/{quote(incident_id, safe='')}")


def render(request: Request, template: str, /, **context: object) -> HTMLResponse:
    page = TEMPLATES.get_template(template).render(links=Links(request), **context)
    return HTMLResponse(page, headers=HEADERS)


def page_router() -> APIRouter:
    """Its routes need the read token, and show their errors as pages."""
    return APIRouter(route_class=_PageRoute, dependencies=[Depends(auth.read)], include_in_schema=False)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except HTTPException as error:
                page = problem(request, HTTPStatus(error.status_code), error.detail)
                page.headers.update(error.headers or {})
                return page
            except RequestValidationError as error:
                return problem(request, HTTPStatus.BAD_REQUEST, explain(error))
            except ToolPulseError as error:
                return problem(request, HTTPStatus.BAD_REQUEST, str(error))

        return handle_or_explain


def problem(request: Request, status: HTTPStatus, message: str) -> HTMLResponse:
    page = render(request, "problem.html", status=status, message=message)
    page.status_code = status
    return page
