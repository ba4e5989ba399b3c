import json
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exchanges import decode_one, exchange, new_decoder

URL = "https://api.example/graphql"
FILM = {"query": "query Film($id: ID!) { film(id: $id) { title } }", "variables": {"id": "3"}}
DATA = {"data": {"film": {"title": "T"}}}
PERSISTED = {"operationName": "Film", "extensions": {"persistedQuery": {"version": 1, "sha256Hash": "ab"}}}


def test_an_operation_is_a_tool_and_its_data_the_answer():
    call = decode_one(exchange(URL, DATA, FILM))
    assert (call.tool, call.request, call.response) == ("api.example/graphql Film", {"id": "3"}, DATA["data"])


@pytest.mark.parametrize(
    "record",
    [
        exchange(f"{URL}?{urlencode(FILM | {'variables': json.dumps(FILM['variables'])})}", DATA),
        exchange(URL, DATA, FILM["query"].encode(), request_headers={"content-type": "application/graphql"}),
        exchange(URL, DATA, {"query": "query Other { a } mutation Film { b }", "operationName": "Film"}),
        exchange(
            URL, DATA, {"query": '# query No\nfragment F on T { a } query Film @x { b(c: "}") { ...F } }'}
        ),
        exchange(URL, DATA, PERSISTED),
    ],
)
def test_every_way_to_send_an_operation(record):
    assert decode_one(record).tool == "api.example/graphql Film"


def test_unnamed_queries_are_told_apart_by_what_they_select():
    documents = ['{ f: film(id: "1") { title } }', '{f:film(id:"2"){title}}', '{ f: film(id: "1") { year } }']
    first, second, other = (decode_one(exchange(URL, DATA, {"query": query})) for query in documents)
    assert first.tool.startswith("api.example/graphql film#")
    assert first.tool == second.tool != other.tool
    assert first.request != second.request  # or the second would count as a retry


def test_errors_under_200_are_errors_in_a_batch_too():
    replies = [DATA | {"errors": []}, {"data": None, "errors": [{"message": "rate limited"}]}]
    calls = new_decoder().decode([exchange(URL, replies, [FILM, FILM, FILM])])
    assert [call.error for call in calls] == [None, "rate limited", "no reply in the batch"]


def test_the_persisted_query_handshake_is_not_a_failure():
    assert not new_decoder().decode(
        [exchange(URL, {"errors": [{"message": "PersistedQueryNotFound"}]}, PERSISTED)]
    )


@pytest.mark.parametrize("query", ["tides", "query optimisation", "mutation rates { in mice }", '{"a": 1}'])
def test_a_search_apis_query_is_not_graphql(query):
    record = exchange("https://api.example/search", {"results": []}, {"query": query})
    assert decode_one(record).tool == "POST api.example/search"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*'{}():"#\n$@', "query ", "fragment ", "a ", "...", '"""']), max_size=15))
def test_any_document_gives_one_call(pieces):
    assert decode_one(exchange(URL, DATA, {"query": "".join(pieces)})).status == 200
