"""GraphQL and JSON-RPC batches through the proxy: only the operation that broke pages."""

import json
from collections.abc import Callable
from typing import NamedTuple

import httpx
import pytest

from tests.support.paging import BROKEN_CALLS, baseline, finding_of, replay, running
from tests.support.upstream import Upstream


class Api(NamedTuple):
    request: Callable
    reply: Callable
    operation_key: str


APIS = {
    "graphql": Api(
        lambda name, n: {
            "query": f"query {name}($page: Int) {{ results(page: $page) {{ rank }} }}",
            "operationName": name,
            "variables": {"page": n},
        },
        lambda request, answer: {"data": answer},
        "operationName",
    ),
    "rpc": Api(
        lambda name, n: {"jsonrpc": "2.0", "id": name, "method": name, "params": {"page": n}},
        lambda request, answer: {"jsonrpc": "2.0", "id": request["id"], "result": answer},
        "method",
    ),
}
RANKS = {"steady": 1, "search": "1"}


def ranked(rank):
    return {"results": [{"rank": rank}]}


def serve(call):
    api = APIS[call.path.removeprefix("/")]
    call.reply([api.reply(each, ranked(RANKS[each[api.operation_key]])) for each in json.loads(call.body)])


def tool(vendor, path, operation):
    return f"127.0.0.1:{vendor.port}/{path} {operation}"


@pytest.fixture(scope="module")
def vendors():
    """One each, since tools that break together on one host share a page."""
    with Upstream({"/graphql": serve}) as graphql, Upstream({"/rpc": serve}) as rpc:
        yield {"graphql": graphql, "rpc": rpc}


@pytest.fixture(scope="module")
def live(tmp_path_factory, vendors):
    data_dir = tmp_path_factory.mktemp("operations") / "data"
    tools = [tool(vendors[path], path, operation) for path in APIS for operation in RANKS]
    replay(data_dir, *(baseline(name, lambda n: ranked(1), lambda n: {"page": n}) for name in tools))
    with running(data_dir) as toolpulse:
        yield toolpulse


@pytest.mark.parametrize("path", APIS)
def test_a_type_change_in_one_operation_of_a_batch_pages(live, vendors, path):
    vendor = vendors[path]
    with httpx.Client(proxy=live.proxy_url, trust_env=False, timeout=30) as agent:
        for n in range(BROKEN_CALLS):
            batch = [APIS[path].request(operation, n) for operation in RANKS]
            agent.post(f"{vendor.url}/{path}", json=batch).raise_for_status()
    incident = live.wait_for_page(tool(vendor, path, "search"))
    assert finding_of(incident, "type")["field"] == "results[*].rank"
    assert "steady" not in json.dumps(live.pagerduty.events)
