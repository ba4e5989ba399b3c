"""Secrets stay on the sender's machine, and detection sees the same as it would with them."""

import json

import pytest

from tests.support.fleet import SECRET
from toolpulse.answers.formats import format_numbers
from toolpulse.calls import Call
from toolpulse.contracts import schema_check
from toolpulse.fleet.sending.routing import partition_of
from toolpulse.monitor.rules import apply_contracts
from toolpulse.profile.masking import Masker

SECRETS = {
    "a secret's name": {"password": "amberfalcon"},
    "beneath one": {"credentials": {"main": ["amberfalcon"]}},
    "a pair": [{"name": "DB_PASSWORD", "value": "amberfalcon"}],
    "a command line": ["deploy", "--password", "amberfalcon"],
    "JSON in text": {"raw": json.dumps({"secret": "amberfalcon"})},
    "a URL": {"next": "https://api.example/page?api_key=amberfalcon&page=2"},
    "a known form": {"note": f"billed to {SECRET}amberfalcon"},
    "a key": {f"{SECRET}amberfalcon": 1},
}


def masked(body, key="key"):
    call = Call(id="1", source="sdk", time=0, tool="search", request=body, response=body)
    Masker(key).mask(call)
    return call


@pytest.mark.parametrize("place", SECRETS)
def test_a_secret_is_masked(place):
    call = masked(SECRETS[place])
    assert "amberfalcon" not in json.dumps([call.request, call.response])


def test_what_is_no_secret_stays():
    body = {"results": [{"rank": 1, "title": "Tide tables", "url": "https://a.example/b?q=c", "at": None}]}
    assert (masked(body).response, masked(body).masked) == (body, ())


@pytest.mark.parametrize(
    "value",
    [
        "3f2b8c1e-9a4d-4e7b-8c21-5d6f7a8b9c0d",
        "2026-05-26T03:17:00Z",
        "123456",
        "someone@mail.example",
        SECRET,
    ],
)
def test_a_stand_in_keeps_format_length_and_identity(value):
    [stand_in, again, other_key] = (masked({"token": value}, key).response["token"] for key in "aab")
    assert value != stand_in == again != other_key
    assert (format_numbers([stand_in]), len(stand_in)) == (format_numbers([value]), len(value))


def test_a_contract_does_not_blame_a_stand_in_but_still_checks_its_type():
    def rules_broken(token):
        call = masked({"token": token})
        check = schema_check({"properties": {"token": {"type": "string", "pattern": "^sk-"}}})
        apply_contracts([("response", check)], [call])
        return [breach.rule for breach in call.breaches]

    assert (rules_broken(SECRET), rules_broken(7)) == ([], ["type string"])


def test_the_rule_for_partitions_never_changes():
    names = ["search", "docs/search", "GET api.example/users/{id}", "POST api.example/orders"]
    assert [partition_of(name, 256) for name in names] == [167, 167, 246, 246]
