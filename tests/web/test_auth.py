import asyncio

import httpx
import pytest
from fastapi import Depends

from toolpulse.config import Settings
from toolpulse.web import auth
from toolpulse.web.server import create_app

SCOPES = {"scrape": "GET", "read": "GET", "write": "POST", "ingest": "POST"}
TOKENS = {scope: f"{scope}-0123456789abcdef" for scope in SCOPES}


@pytest.fixture
def ask(tmp_path):
    def ask(scope, headers=None, basic=None, **web):
        app = create_app(Settings(data_dir=tmp_path, web=web))
        guard = Depends(getattr(auth, scope))
        app.add_api_route("/guarded", lambda actor=guard: actor, methods=[SCOPES[scope]])
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1:9470")
        return asyncio.run(client.request(SCOPES[scope], "/guarded", headers=headers, auth=basic))

    return ask


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.mark.parametrize("scope", SCOPES)
def test_open_on_loopback_and_closed_off_it(ask, scope):
    assert ask(scope).json() == "local user"
    assert ask(scope, host="0.0.0.0").status_code == 401
    assert ask(scope, bearer(""), host="0.0.0.0").status_code == 401


@pytest.mark.parametrize("scope", SCOPES)
def test_each_token_opens_its_own_scope(ask, scope):
    allowed = {name for name, token in TOKENS.items() if ask(scope, bearer(token), tokens=TOKENS).is_success}
    assert allowed == ({"read", "write"} if scope == "read" else {scope})


def test_one_token_closes_every_scope_on_loopback_too(ask):
    refusal = ask("write", tokens={"read": TOKENS["read"]})
    assert (refusal.status_code, refusal.headers["www-authenticate"][:5]) == (401, "Basic")
    assert "web.tokens.write" in refusal.text


def test_a_browser_logs_in_with_a_name_that_is_never_the_token(ask):
    token = TOKENS["write"]
    assert ask("write", basic=("oncall", token), tokens=TOKENS).json() == "oncall (write token)"
    assert ask("write", basic=(token, token), tokens=TOKENS).json() == "write token"


def test_both_tokens_work_during_a_rotation(ask):
    for token in ("a" * 16, "b" * 16):
        assert ask("ingest", bearer(token), tokens={"ingest": f"{'a' * 16}, {'b' * 16}\n"}).is_success


@pytest.mark.parametrize("header", [b"Basic !", b"Basic \xff", b"Bearer \xff", b"Bearer", b"Digest x"])
def test_a_malformed_header_is_refused(ask, header):
    assert ask("read", {"authorization": header}, tokens=TOKENS).status_code == 401


@pytest.mark.parametrize(
    ("host", "code"),
    [("localhost:1", 200), ("[::1]:1", 200), ("pulse.example", 200), ("other.example", 403), ("[", 403)],
)
def test_without_tokens_only_known_host_names_are_served(ask, host, code):
    assert ask("read", {"host": host}, url="https://pulse.example").status_code == code


@pytest.mark.parametrize("tokens", [{}, TOKENS])
@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://127.0.0.1:9470"}, 200),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_other_sites_cannot_write(ask, headers, code, tokens):
    assert ask("write", headers, basic=("me", TOKENS["write"]), tokens=tokens).status_code == code
