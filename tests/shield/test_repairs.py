"""From a change, through the monitor's rule, back to the original answer."""

import json
import random
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sessions import listing
from tests.support.shielding import (
    BREAKS_AT,
    book_of,
    broken,
    calls,
    order,
    quoted_prices,
    rule_of,
    without_buyer,
)
from toolpulse.calls import DAY, HOUR
from toolpulse.shield import steps
from toolpulse.shield.book import Book
from toolpulse.shield.http import Request

CHANGES = {
    "quoted numbers": quoted_prices,
    "a quoted long id": lambda body: body | {"id": str(body["id"])},
    "a quoted boolean": lambda body: body | {"gift": json.dumps(body["gift"])},
    "a renamed field": lambda body: without_buyer(body) | {"customer": body["buyer"]},
    "a moved field": lambda body: (
        body | {"buyer": {"name": body["buyer"]["name"]}, "age": body["buyer"]["age"]}
    ),
    "an envelope": lambda body: {"data": body},
    "double encoding": json.dumps,
    "an encoded part": lambda body: body | {"lines": json.dumps(body["lines"])},
    "one item for a list": lambda body: (
        body | {"lines": body["lines"] if body["lines"][1:] else body["lines"][0]}
    ),
    "a date's spelling": lambda body: body | {"due": "/".join(reversed(body["due"].split("-")))},
    "a re-cased enum": lambda body: body | {"state": body["state"].upper()},
    "two at once": lambda body: {"data": quoted_prices(body)},
}


@cache
def book(name):
    return Book(book_of(broken(CHANGES[name], kinds={"enum": "page"})))


def judged(rules, body, method="GET", content_type="application/json"):
    content = body if type(body) is bytes else json.dumps(body).encode()
    return Request(method, "https://shop.example/orders", "orders", None, rules).judge(content, content_type)


@pytest.mark.parametrize("name", CHANGES)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(seed=st.integers())
def test_a_change_and_its_repair_give_the_original_and_a_healthy_answer_is_not_touched(name, seed):
    original = order(random.Random(seed))
    assert judged(book(name), original) is None
    if (changed := CHANGES[name](original)) != original:
        outcome, body = judged(book(name), changed)
        assert (outcome, json.loads(body)) == ("repaired", original)


def test_all_other_values_keep_their_spelling():
    text = json.dumps(quoted_prices(order(random.Random(1))) | {"rate": 0}).replace(
        '"rate": 0', '"rate": 0.10000000000000000001e3'
    )
    assert b"0.10000000000000000001e3" in judged(book("quoted numbers"), text.encode()).body


@pytest.mark.parametrize("price", ["007", "n/a", "", " 7", "1,5", "NaN", "0x1f"])
def test_what_is_no_number_is_not_made_one(price):
    body = order(random.Random(1)) | {"lines": [{"sku": "pine", "price": price}]}
    assert judged(book("quoted numbers"), body).outcome == "blocked"


def test_a_repair_that_leaves_the_answer_unfit_is_none():
    assert (
        judged(book("quoted numbers"), without_buyer(quoted_prices(order(random.Random(1))))).outcome
        == "blocked"
    )


@pytest.mark.parametrize(
    "change", [without_buyer, lambda _: "<!DOCTYPE html><html><body>Sign in</body></html>"]
)
def test_what_has_no_repair_is_blocked_unless_the_call_may_have_changed_something(change):
    rules, healthy = Book(book_of(broken(change))), order(random.Random(1))
    outcome, problem = judged(rules, change(healthy))
    assert (outcome, "Do not guess" in json.loads(problem)["detail"]) == ("blocked", True)
    assert judged(rules, change(healthy), "POST").outcome == "may_have_written"
    assert judged(rules, healthy) is None


def test_a_write_is_blocked_only_by_the_users_own_rule():
    assert rule_of(broken(without_buyer, method="POST")) is None
    rules = Book(book_of(broken(without_buyer, method="POST", shield_rules=["block writes"])))
    assert judged(rules, without_buyer(order(random.Random(1))), "POST").outcome == "blocked"


def test_a_text_tools_refusal_is_blocked_and_its_answers_are_not():
    def search(rng):
        return listing(rng, None)

    refusal = "Kontingent erschöpft, bitte später erneut versuchen."
    rules = Book(book_of(broken(lambda _: refusal, search)))
    assert judged(rules, refusal.encode(), content_type="text/plain").outcome == "blocked"
    assert judged(rules, search(random.Random(1)).encode(), content_type="text/plain") is None


def test_a_users_factor_restores_a_unit_exactly_and_spares_healthy_numbers():
    def cents(body):
        return body | {"buyer": body["buyer"] | {"age": body["buyer"]["age"] * 1000}}

    bench = broken(cents, count=80, shield_rules=["multiply buyer.age by 0.001"])
    rules, healthy = Book(book_of(bench)), order(random.Random(1))
    assert json.loads(judged(rules, cents(healthy)).body) == healthy
    assert judged(rules, healthy) is None


def test_by_default_a_rule_is_only_proposed_and_repair_blocks_nothing():
    bench = broken(quoted_prices, shield="off")
    [incident] = bench.incidents()
    assert (rule_of(bench), incident.shield.mode, incident.shield.steps) == (
        None,
        "off",
        ["number lines[*].price"],
    )
    assert rule_of(broken(without_buyer, shield="repair")) is None


def test_a_shielded_break_is_never_adopted_and_its_rule_retires_when_the_tool_heals():
    bench = broken(quoted_prices)
    bench.run(calls(lambda rng: quoted_prices(order(rng)), BREAKS_AT + 2 * HOUR, 100, HOUR))
    assert (bench.incidents()[0].resolved_at, bool(rule_of(bench))) == (None, True)
    bench.run(calls(order, BREAKS_AT + 4.3 * DAY, 60))
    assert (bench.incidents()[0].resolution, rule_of(bench)) == ("healed", None)


def test_an_accept_retires_the_rule():
    bench = broken(quoted_prices)
    bench.keep(
        bench.pipeline.accept([f.revision for f in bench.incidents()[0].findings], BREAKS_AT + 2 * HOUR)
    )
    bench.run(calls(lambda rng: quoted_prices(order(rng)), BREAKS_AT + 2 * HOUR, 1))
    assert rule_of(bench) is None


@pytest.mark.parametrize(
    "line", ["", "round price", "multiply price by ten", "move a", "number a[", "number a b"]
)
def test_a_line_that_is_no_rule_is_refused(line):
    with pytest.raises(ValueError, match=r"\w"):
        steps.checked(line)
