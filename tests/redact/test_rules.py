import json
import subprocess
import sys
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolpulse.redact import excerpt, is_secret_key, looks_secret, redact, scrub_text, scrub_url, urls

# Joined from pieces, so that secret scanners leave this file alone.
JWT = ".".join(["eyJhbGciOiJIUzI1NiJ9", "eyJzdWIiOiIxMjMifQ", "c2lnbmF0dXJlLWhlcmU"])
RANDOM = "q7Zk2LmX9vTb4RwN8sYd3HfJ"
SECRETS = [
    JWT,
    RANDOM,
    "Bearer abc123def",
    "Basic dXNlcjpodW50ZXIy",
    "sk-" + "ant-api03-abcdefghij",
    "sk_" + "live_abcdefgh",
    "ghp_" + "a" * 36,
    "AKIA" + "ABCDEFGHIJKLMNOP",
    "xoxb-" + "1234-5678-abcdef",
    "-----BEGIN RSA " + "PRIVATE KEY-----\nabc\ndef",
    "postgres://app:hunter2@db.internal/main",
    "0123456789abcdef0123456789abcdef",
    "wJalrXUtnFEMI/K7MDENG/bPxRfiCYzQ8vLm2TnKEY",
]
HARMLESS = [
    "The bearer of this letter needs Basic authentication",
    "https://example.com/docs/getting-started?page=2",
    "123e4567-e89b-12d3-a456-426614174000",
    "2026-05-26T03:17:00.120+00:00",
    "getUserAccountSettingsByOrganizationId",
    "how-to-train-your-dragon-2-review-2014",
    "task-management-for-small-teams",
    "src/main/java/com/example/ApplicationController",
    "claude-sonnet-4-5-20250929",
    "ERR_CONNECTION_REFUSED_BY_UPSTREAM",
    "Cannot connect to http://auth:8080/token",
]


@pytest.mark.parametrize(
    "key",
    [
        *("password", "newPassword", "api_key", "APIKey", "x-api-key", "apikey", "accessToken", "token"),
        *("Set-Cookie", "Authorization", "client_secret", "privateKey", "X-Amz-Signature", "auth", "db_pass"),
    ],
)
def test_secret_keys(key):
    assert is_secret_key(key)


@pytest.mark.parametrize(
    "key",
    [
        *("max_tokens", "author", "tokens", "token_count", "token_type", "next_page_token", "keywords"),
        *("key", "secretary", "passenger", "has_password", "shipping", "compass", "authority"),
    ],
)
def test_harmless_keys(key):
    assert not is_secret_key(key)


@pytest.mark.parametrize("secret", SECRETS)
def test_secret_values_are_found_and_scrubbed(secret):
    assert looks_secret(secret)
    telling = "hunter2" if "hunter2" in secret else secret[-7:]
    assert telling not in scrub_text(f"refused: {secret}")


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_text_is_left_alone(text):
    assert not looks_secret(text)
    assert scrub_text(text) == text


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:hunter2@a.example/x#access_token=1", "https://a.example/x"),
        ("https://me:hun/te#r@2@a.example/x", "https://a.example/x"),
        ("https://a.example:8443/@me?to=a@b.example", "https://a.example:8443/@me?to=a@b.example"),
        ("https://a.example/s?q=a%20b&api_key=abc&n=", "https://a.example/s?q=a%20b&api_key=REDACTED&n="),
        ("https://a.example/s?api%5Fkey=abc&sig=d", "https://a.example/s?api%5Fkey=REDACTED&sig=REDACTED"),
        ("https://a.example/s?code=US&max_tokens=5", "https://a.example/s?code=US&max_tokens=5"),
        ("http://[::1]:80/a/", "http://[::1]:80/a/"),
        ("/relative/path?password=x", "/relative/path?password=REDACTED"),
    ],
)
def test_scrub_url(url, expected):
    assert scrub_url(url) == expected


@pytest.mark.parametrize(
    "url",
    [
        "https://api.telegram.org/bot123456789:{}AAAAAAAAAAA/sendMessage",
        "https://hooks.slack.com/services/T0123/B0456/{}",
        "https://a.example/page;jsessionid={}",
        "https://a.example/?key={}",
        "https://a.example/?{}",
        "https://a.example/?q=1;token={}",
        "https://a.example/?next=https%3A%2F%2Fb.example%2F%3Ftoken%3D{}",
    ],
)
def test_tokens_leave_urls_but_different_ones_stay_different(url):
    first, second = scrub_url(url.format(RANDOM)), scrub_url(url.format(RANDOM[::-1]))
    assert RANDOM not in first
    assert first != second
    assert scrub_url(first) == first


@pytest.mark.parametrize(
    "text",
    [
        "login failed for password=hunter2&x=1",
        '{"password": "my hunter2", "cut',
        '"{\\"secret\\": \\"a hunter2\\"}"',
        "{'api_key': 'hunter2'}",
        "Cookie: a=1; sid=hunter2",
        "Authorization: Token hunter2",
        "<password>hunter2</password>",
        "mysql --password hunter2",
        "GET /x?key=hunter2 failed",
        "write to hunter2@example.com",
    ],
)
def test_named_secrets_leave_text(text):
    assert "hunter2" not in scrub_text(text)


def test_redact_keeps_types_and_harmless_values():
    value = {
        "password": "hunter2",
        "pin": 1234,
        "credentials": {"user": "u", "valid": True, "ttl": 1.5, "note": None},
        "headers": [{"name": "Authorization", "value": "hunter2"}, ["Cookie", "hunter2"]],
        "nested": json.dumps({"token": "hunter2", "n": 1}),
        "contact": "Ann <ann@example.com>, card 4242 4242 4242 4242",
        "number": 4242424242424242,
        "created": 1780000000000,
        RANDOM: 1,
        "max_tokens": 5,
    }
    assert redact(value) == {
        "password": "[redacted]",
        "pin": 0,
        "credentials": {"user": "[redacted]", "valid": True, "ttl": 0.0, "note": None},
        "headers": [{"name": "Authorization", "value": "[redacted]"}, ["Cookie", "[redacted]"]],
        "nested": '{"token": "[redacted]", "n": 1}',
        "contact": "Ann <[email]>, card [card]",
        "number": 0,
        "created": 1780000000000,
        "[redacted]": 1,
        "max_tokens": 5,
    }


def test_redact_is_bounded():
    deep = []
    for _ in range(5000):
        deep = [deep]
    wide = {f"k{i}": {f"j{j}": ["word " * 1000] * 50 for j in range(100)} for i in range(100)}
    assert len(json.dumps(redact(deep))) < 100
    assert len(json.dumps(redact(wide))) < 100_000


def test_a_secret_across_the_cut_leaves_no_part_behind():
    for start in (190, 4090):
        assert RANDOM[:5] not in excerpt(f"password={'x' * (start - 10)} {RANDOM} and more", 200)
        assert RANDOM[:5] not in excerpt(f"{'. ' * (start // 2)}{RANDOM} and more", 200)


@pytest.mark.parametrize(
    "unit", ["a", "a.", "a@", "eyJ", "a://", "token=", '"', "4 ", "sk-", "-", "aB1", "pin=["]
)
def test_repetitive_text_does_not_hang(unit):
    text = unit * (200_000 // len(unit))
    assert isinstance(scrub_text(text), str)
    assert scrub_url(f"https://a.example/{text}?{text}").startswith("https://a.example/")


_text = st.text(st.characters(), max_size=20)
_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _text,
    lambda inner: st.lists(inner) | st.dictionaries(_text, inner),
    max_leaves=15,
)


@settings(derandomize=True, deadline=None)
@given(_json)
def test_any_example_is_strict_json(value):
    example = redact(value)
    assert json.loads(json.dumps(example, allow_nan=False, ensure_ascii=False).encode()) == example


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*"/?&=;#@:%", "a", "key", "token", "password", "hooks", RANDOM]), max_size=12)
)
def test_scrubbing_a_url_twice_changes_nothing(pieces):
    once = scrub_url("https://a.example/" + "".join(pieces))
    assert scrub_url(once) == once


def test_only_the_standard_library_is_imported():
    code = "import sys, toolpulse.redact; print(sorted({'msgspec', 'pydantic', 'numpy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


QUERY_NAMES = ["q", "page", "name", "value", "code", "key", "api_key", "sig", "a-b", "x" * 16]
QUERY_VALUES = ["", "7", "a.b-c", "password", "1798593170.12345", "4" + "1" * 15, "1" * 33, "a%20b", RANDOM]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(QUERY_NAMES), st.sampled_from(QUERY_VALUES)), max_size=3))
def test_the_shortcut_for_plain_queries_hides_no_less(parameters):
    url = "https://h.example/find?" + "&".join(map("=".join, parameters))
    quick = scrub_url(url), sorted(urls.secrets_in_url(url))
    with mock.patch.object(urls, "_is_plain", return_value=False):
        assert (scrub_url(url), sorted(urls.secrets_in_url(url))) == quick
