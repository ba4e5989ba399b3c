"""Who may do what. Guard a router with `dependencies=[Depends(auth.read)]`, or take `actor: auth.Writer`.

A token comes as a bearer token, or as the password of basic authentication, for which browsers ask by
themselves. Each dependency returns a name for the audit log.
"""

import base64
import hmac
from http import HTTPStatus
from typing import Annotated, Final, Literal
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request

from toolpulse.config.urls import is_loopback
from toolpulse.config.web import Tokens, WebSettings
from toolpulse.web.dependencies import CurrentSettings

Scope = Literal["scrape", "read", "write", "ingest"]

SAFE_METHODS: Final = frozenset({"GET", "HEAD", "OPTIONS"})
CHALLENGE: Final = {"www-authenticate": 'Basic realm="ToolPulse", charset="UTF-8"'}
MAX_USER: Final = 64


class Guard:
    def __init__(self, *scopes: Scope) -> None:
        """The token of any of the scopes is accepted; the first is the one that errors name."""
        self._scopes = scopes

    def __call__(self, request: Request, settings: CurrentSettings) -> str:
        web = settings.web
        if request.method not in SAFE_METHODS and _is_cross_site(request, web):
            raise HTTPException(HTTPStatus.FORBIDDEN, "Another site's pages may not write to ToolPulse.")
        if not is_open(web):
            return self._token_holder(request, web.tokens)
        # A page whose name was pointed at 127.0.0.1 counts as same-site, but still sends its own name.
        host = _hostname(f"//{request.headers.get('host', '')}")
        if not (is_loopback(host) or (web.url and host == _hostname(web.url))):
            raise HTTPException(
                HTTPStatus.FORBIDDEN, "Unknown host name. Use localhost, or set web.url to it."
            )
        return "local user"

    def _token_holder(self, request: Request, tokens: Tokens) -> str:
        user, offered = _credentials(request.headers.get("authorization", ""))
        for scope in self._scopes:
            secret = getattr(tokens, scope)
            valid = secret.get_secret_value().split(",") if secret else []
            if any(hmac.compare_digest(offered, token.strip().encode()) for token in valid):
                # People paste the token into both boxes, and the name goes into the audit log.
                is_fit = user and user.isprintable() and offered.decode() not in user
                return f"{user[:MAX_USER]} ({scope} token)" if is_fit else f"{scope} token"
        # Also for another scope's token: only a 401 makes a browser ask again.
        raise HTTPException(
            HTTPStatus.UNAUTHORIZED,
            f"This needs the token in web.tokens.{self._scopes[0]}, as a bearer token or a password.",
            CHALLENGE,
        )


scrape: Final = Guard("scrape")
read: Final = Guard("read", "write")
write: Final = Guard("write")
ingest: Final = Guard("ingest")

Writer = Annotated[str, Depends(write)]


def is_open(web: WebSettings) -> bool:
    return is_loopback(web.host) and web.tokens == Tokens()


def lockout(web: WebSettings) -> str | None:
    """Says so if the settings let nobody in."""
    if is_loopback(web.host) or web.tokens != Tokens():
        return None
    return (
        "web.host is not loopback and no token is set, so only /healthz answers; "
        "set web.tokens.scrape, read, write or ingest"
    )


def _is_cross_site(request: Request, web: WebSettings) -> bool:
    """Browsers send one of these two headers with every write. Other clients carry no ambient credentials."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    own = (request.headers.get("host"), urlsplit(web.base_url).netloc)
    return origin is not None and origin.partition("://")[2] not in own


def _credentials(header: str) -> tuple[str, bytes]:
    scheme, _, value = header.partition(" ")
    if scheme.lower() == "bearer":
        return "", value.strip().encode("latin-1")
    try:
        pair = base64.b64decode(value) if scheme.lower() == "basic" else b""
    except ValueError:
        pair = b""
    user, _, password = pair.partition(b":")
    return user.decode(errors="replace"), password


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
