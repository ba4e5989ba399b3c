from collections import Counter

import pytest

from tests.support.exchanges import exchange, new_decoder
from toolpulse.calls import ANY_SITE


def got(url, kind="text/html", body=b"<p>Tides</p>", **meta):
    return exchange(url, body, response_headers={"content-type": kind}, **meta)


def names(decoder, *records):
    return [call.tool for call in decoder.decode(records)]


def word(number):
    return "".join("bcdfghjklm"[int(digit)] for digit in str(number))


def crawled(**settings):
    """After a crawl, and a restart."""
    decoder = new_decoder(**settings)
    decoder.decode(got(f"https://{word(n)}.example/about") for n in range(20))
    return new_decoder(decoder.dump(), **settings)


def test_a_thousand_sites_make_a_dozen_tools_and_one_more():
    kinds = [("text/html", 200), ("text/html", 404), ("application/pdf", 200), ("text/plain", 200)]
    pages = (
        got(f"https://{word(n)}.example/a", kinds[n % 4][0], status=kinds[n % 4][1]) for n in range(1000)
    )
    calls = new_decoder().decode(pages)
    assert len(Counter(call.tool for call in calls)) < 20
    assert (calls[-1].tool, calls[-1].host) == (ANY_SITE, "mmm.example")
    assert calls[-1].request == {"url": "https://mmm.example/a"}


def test_a_crawl_of_one_deep_site_folds_too():
    pages = (got(f"https://wiki.example/{word(n // 30)}/{word(n % 30)}/x") for n in range(900))
    assert len(set(names(new_decoder(), *pages))) == 51


def test_feeds_that_are_polled_as_they_are_added_are_no_crawl():
    feeds = (got(f"https://{word(n // 2)}.example/feed", "text/xml") for n in range(200))
    assert ANY_SITE not in names(new_decoder(), *feeds)


def test_a_new_api_has_its_name_at_once_and_keeps_its_failures():
    failure = got("https://api.example/v1/ports", status=502)
    assert names(crawled(), exchange(), failure) == ["GET api.example/v1/search", "GET api.example/v1/ports"]


@pytest.mark.parametrize(("kind", "first_named"), [("text/csv", 3), ("text/html", 10)])
def test_what_is_fetched_again_and_again_gets_its_name(kind, first_named):
    found = names(crawled(), *(got("https://data.example/tides", kind) for _ in range(12)))
    assert found == [ANY_SITE] * (first_named - 1) + ["GET data.example/tides"] * (13 - first_named)


def test_known_and_configured_tools_never_fold():
    decoder = crawled(
        tools={"GET bank.example/*": {"shape_only": True}, "*": {"shadow": True}},
        decode={"tools": [{"name": "status", "host": "status.example"}]},
    )
    urls = ("b.example/about", "bank.example/me", "status.example/", "other.example/")
    found = names(decoder, *(got(f"https://{url}") for url in urls))
    assert found == ["GET b.example/about", "GET bank.example/me", "status", ANY_SITE]
