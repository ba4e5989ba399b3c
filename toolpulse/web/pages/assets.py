"""The stylesheet, script and icon. They hold no data and need no token, so the sign-in page can use them."""

import hashlib
from http import HTTPStatus
from pathlib import Path
from typing import Final

from fastapi import APIRouter, HTTPException, Response

FOLDER: Final = Path(__file__).with_name("static")
MEDIA_TYPES: Final = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS: Final = {"cache-control": "max-age=31536000, immutable", "x-content-type-options": "nosniff"}

_CONTENTS: Final = {file.name: file.read_bytes() for file in FOLDER.iterdir() if file.suffix in MEDIA_TYPES}
# Links carry this, so that an upgrade gets past browsers' caches.
VERSION: Final = hashlib.sha256(repr(sorted(_CONTENTS.items())).encode()).hexdigest()[:12]

router = APIRouter(include_in_schema=False)


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in _CONTENTS:
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such file.")
    return Response(_CONTENTS[name], headers=HEADERS, media_type=MEDIA_TYPES[Path(name).suffix])
