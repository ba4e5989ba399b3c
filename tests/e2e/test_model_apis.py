"""The official model SDKs, streamed and not, from a tool's type change to a page."""

import json
import subprocess

import pyarrow.parquet

from tests.support.model_server import model_server
from tests.support.paging import (
    BROKEN_CALLS,
    baseline,
    clean_environment,
    command,
    finding_of,
    replay,
    running,
)
from tests.support.programs import AGENT_PYTHON, ROOT, missing

APIS = ("chat", "responses", "messages")
PROMPT = "marmalade lighthouse"


def run_agent(toolpulse, api, host, count):
    agent = [
        AGENT_PYTHON,
        ROOT / "tests/support/agents/model_agent.py",
        api,
        f"http://{host}",
        PROMPT,
        str(count),
    ]
    subprocess.run(agent, env=clean_environment(HTTP_PROXY=toolpulse.proxy_url), check=True)


def test_a_type_change_pages_on_each_api_and_no_prompt_is_kept(tmp_path):
    if not AGENT_PYTHON.exists():
        missing("the agent SDKs")
    data_dir = tmp_path / "data"
    replay(data_dir, *(baseline(f"{api}_search", lambda n: {"results": [{"rank": 1}]}) for api in APIS))
    with model_server() as host, model_server() as unlisted:
        with running(data_dir, variables={"TOOLPULSE_PROXY__MODEL_HOSTS": json.dumps([host])}) as toolpulse:
            run_agent(toolpulse, "chat", unlisted, 1)
            for api in APIS:
                run_agent(toolpulse, api, host, BROKEN_CALLS)
                finding = finding_of(toolpulse.wait_for_page(f"{api}_search"), "type")
                assert finding["field"] == "results[*].rank"

        query = "SELECT tool, count(*) AS calls FROM calls WHERE source != 'log' GROUP BY tool"
        counts = {row["tool"]: row["calls"] for row in json.loads(command(data_dir, "sql", query, "--json"))}
        expected = {f"{api}_search": BROKEN_CALLS + 1 for api in APIS}
        assert counts == expected | {f"POST {unlisted}/v1/chat/completions": 3}

    for file in data_dir.rglob("*"):
        if file.suffix == ".parquet":
            assert PROMPT not in str(pyarrow.parquet.read_table(file).to_pylist()), file
        elif file.is_file():
            assert PROMPT.encode() not in file.read_bytes(), file
