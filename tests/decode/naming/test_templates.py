import itertools
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exchanges import exchange, new_decoder
from toolpulse.decode.naming import crawl, templates

WORDS = ["w" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=2)]
USER = {"login": "a", "name": "A", "followers": 1}


def names(decoder, paths, answer=USER, **meta):
    calls = decoder.decode(exchange(f"https://h{path}", answer, **meta) for path in paths)
    return [call.tool.removeprefix("GET h") for call in calls]


def follow(aliases, name):
    while name in aliases:
        name = aliases[name]
    return name


def test_slugs_fold_once_learned_and_their_old_names_get_aliases():
    decoder = new_decoder()
    seen = names(decoder, [f"/users/{word}" for word in WORDS[:9]])
    assert seen == [f"/users/{word}" for word in WORDS[:7]] + ["/users/{id}"] * 2
    assert decoder.take_aliases() == [(f"GET h/users/{word}", "GET h/users/{id}") for word in WORDS[:7]]
    assert decoder.take_aliases() == []


def test_slugs_after_a_singular_fold_later():
    seen = names(new_decoder(), [f"/weather/{word}" for word in WORDS[:24]])
    assert seen[-2:] == [f"/weather/{WORDS[22]}", "/weather/{id}"]


@pytest.mark.parametrize("prefix", ["", "/v1", "/api", "/billing", "/users/17"])
def test_dozens_of_fixed_endpoints_stay_apart_even_with_one_trivial_answer(prefix):
    decoder = new_decoder()
    assert len(set(names(decoder, [f"{prefix}/{word}" for word in WORDS[:80]] * 2, {"ok": True}))) == 80
    assert decoder.take_aliases() == []


def test_endpoints_in_one_envelope_stay_apart_under_a_plural():
    decoder = new_decoder()
    for word in WORDS[:60]:
        answer = {"data": [{"id": 1, f"{word}_a": 1, f"{word}_b": 2}], "meta": {"page": 1}}
        assert names(decoder, [f"/reports/{word}"], answer) == [f"/reports/{word}"]


def test_endpoints_beside_a_collections_members_stay_fixed():
    decoder = new_decoder()
    names(decoder, ["/users/leaderboard"], {"ranks": [{"place": 1}]})
    names(decoder, [f"/users/{word}" for word in WORDS[:10]])
    paths = ["/users/leaderboard", "/users/search", "/users/zed"]
    assert names(decoder, paths) == ["/users/leaderboard", "/users/search", "/users/{id}"]


def test_invented_paths_fold_without_taking_real_endpoints_along():
    decoder = new_decoder()
    names(decoder, ["/v1/orders"])
    assert names(decoder, [f"/v1/{word}" for word in WORDS[:300]], status=404)[-1] == "/v1/{id}"
    assert names(decoder, ["/v1/orders"]) == ["/v1/orders"]


def test_two_levels_fold():
    paths = [f"/repos/{owner}/{repo}/issues" for owner, repo in zip(WORDS[:40], WORDS[100:], strict=False)]
    assert names(new_decoder(), paths)[-1] == "/repos/{id}/{id}/issues"


def test_learning_goes_on_across_restarts():
    state = None
    for word in WORDS[:9]:
        decoder = new_decoder(state)
        (name,) = names(decoder, [f"/users/{word}"])
        state = decoder.dump()
    assert name == "/users/{id}"
    assert WORDS[0].encode() not in state


def test_a_purged_tool_leaves_the_state():
    decoder = new_decoder()
    names(decoder, ["/users/alice", "/users/bob"])
    decoder.forget("GET h/users/alice")
    assert b"alice" not in decoder.dump()
    assert b"bob" in decoder.dump()


def test_memory_is_bounded_and_what_was_learned_is_kept(monkeypatch):
    monkeypatch.setattr(templates, "MAX_NODES", 200)
    monkeypatch.setattr(crawl, "REMEMBERED", 200)
    decoder = new_decoder()
    names(decoder, [f"/users/{word}" for word in WORDS[:10]])
    decoder.decode(exchange(f"https://{word}{n}.example/{word}/page") for word in WORDS for n in range(3))
    assert len(decoder.dump()) < 20_000
    assert decoder.take_counts()["dropped", "host_not_learned"] > 1900
    assert names(decoder, ["/users/zed"]) == ["/users/{id}"]


_segments = st.sampled_from(["users", "repos", "7", *WORDS[:5]])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(_segments, min_size=1, max_size=4), min_size=30, max_size=80))
def test_aliases_lead_every_old_name_to_the_present_one(routes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(templates, "ALIKE_IN_COLLECTION", 2)
        patch.setattr(templates, "ALIKE_RECORDS", 3)
        decoder = new_decoder()
        paths = ["/" + "/".join(route) for route in routes]
        first = names(decoder, paths)
        names(decoder, paths)
        last = names(decoder, paths)
    pairs = [(old.removeprefix("GET h"), new.removeprefix("GET h")) for old, new in decoder.take_aliases()]
    aliases = dict(pairs)
    assert len(aliases) == len(pairs)
    assert [follow(aliases, name) for name in first] == last
