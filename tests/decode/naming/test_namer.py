import pytest

from tests.support.exchanges import decode_one, exchange, new_decoder


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("", "/"),
        ("/v1//search/?q=1", "/v1/search"),
        ("/users/17/orders/18", "/users/{id}/orders/{id}"),
        ("/a/123e4567-e89b-12d3-a456-426614174000", "/a/{id}"),
        ("/commits/9fceb02", "/commits/{id}"),
        ("/blobs/" + "ab12" * 16, "/blobs/{id}"),
        ("/rates/2026-05-26.json", "/rates/{date}.json"),
        ("/customers/cus_NffrFeUfNV2Hib", "/customers/{id}"),
        ("/issue/PROJ-7", "/issue/{id}"),
        ("/points/39.74,-97.08", "/points/{id}"),
        ("/find/new%20york", "/find/{id}"),
        ("/people/ann%40example.com", "/people/{id}"),
        ("/v1beta1/jobs/42:cancel", "/v1beta1/jobs/{id}:cancel"),
        ("/odata/Users('ann')/Orders", "/odata/Users({id})/Orders"),
        ("/data/2.5/oauth2/s3/feed", "/data/2.5/oauth2/s3/feed"),
        ("/bot123456789:" + "A" * 35 + "/sendMessage", "/{id}/sendMessage"),
        ("/x" * 30, "/x" * 12 + "/{more}"),
    ],
)
def test_obvious_values_fold_at_once(path, template):
    assert decode_one(exchange(f"https://API.example:443{path}")).tool == f"GET api.example{template}"


def test_a_host_that_sounds_secret_keeps_its_name():
    call = decode_one(exchange("http://auth:8080/v1/token:refresh"))
    assert (call.tool, call.host) == ("GET auth:8080/v1/token:refresh", "auth:8080")


RULES = [
    {"name": "wiki_search", "path": "/api.php", "query": {"action": "search"}},
    {"name": "writes", "host": "*.example", "method": "post"},
    {"host": "api.example", "path": "/city/{name}/now"},
    {"name": "files", "path": "/files/**"},
]


@pytest.mark.parametrize(
    ("url", "meta", "tool"),
    [
        ("https://w.test/api.php?action=search&q=1", {}, "wiki_search"),
        ("https://w.test/api.php?action=parse", {}, "GET w.test/api.php"),
        ("https://a.example:8443/any/thing", {"method": "POST"}, "writes"),
        ("https://api.example/city/oslo/now/", {}, "GET api.example/city/{name}/now"),
        ("https://api.example/city/oslo/x/now", {}, "GET api.example/city/oslo/x/now"),
        ("https://a.test/files/a/b", {}, "files"),
        ("https://a.test/filesystem", {}, "GET a.test/filesystem"),
        ("https://a.test/files/a", {"tool": "from_header"}, "from_header"),
    ],
)
def test_the_header_wins_over_rules_and_rules_over_templates(url, meta, tool):
    assert decode_one(exchange(url, **meta), decode={"tools": RULES}).tool == tool


def test_a_batch_of_ids_is_one_tool():
    calls = new_decoder().decode(exchange(f"https://a.example/users/{n}") for n in range(50))
    assert {call.tool for call in calls} == {"GET a.example/users/{id}"}
