import asyncio
import functools
import inspect
import json
import subprocess
import sys
import typing
from dataclasses import dataclass

import pytest

import toolpulse
from tests.support.paging import clean_environment
from toolpulse.calls import UNKNOWN
from toolpulse.capture.sdk import invocation


def test_a_call_is_recorded_as_it_was_at_the_time(spooled):
    answer = {"results": [1]}

    @toolpulse.tool
    def search(query, tags, *rest, limit=5, **more):
        tags.append("changed")
        return answer

    with toolpulse.context(agent="researcher", release="v2"), toolpulse.context(session=41):
        assert search("tides", ["sea"], 7, lang="en") is answer
    answer["results"].clear()

    call = spooled.call()
    assert (call.source, call.tool, call.agent, call.session) == ("sdk", "search", "researcher", "41")
    assert call.request == {"query": "tides", "tags": ["sea"], "rest": [7], "lang": "en"}
    assert (call.response, call.error, call.release) == ({"results": [1]}, None, "v2")
    assert call.duration_ms >= 0


def test_frameworks_see_the_same_function():
    async def search(query: "str", limit: int = 5) -> list[str]:
        """Search the web."""

    wrapped = toolpulse.tool(name="web")(search)
    assert inspect.iscoroutinefunction(wrapped)
    assert inspect.signature(wrapped) == inspect.signature(search)
    assert typing.get_type_hints(wrapped) == {"query": str, "limit": int, "return": list[str]}
    assert (wrapped.__name__, wrapped.__doc__) == ("search", "Search the web.")


@pytest.mark.parametrize("error", [ValueError("no"), StopIteration("no"), KeyError("no")])
def test_an_exception_is_raised_untouched(spooled, error):
    cause = OSError()

    @toolpulse.tool
    def fail():
        try:
            raise cause
        except OSError:
            raise error  # noqa: B904

    try:
        raise RuntimeError("the caller's own")
    except RuntimeError:
        with pytest.raises(type(error)) as caught:
            fail()
    assert caught.value is error and error.__context__ is cause
    assert caught.traceback[-1].name == "fail"
    call = spooled.call()
    assert call.error == f"{type(error).__name__}: {error}" and call.response is UNKNOWN


def test_a_timeout_is_an_error_but_an_interrupt_or_a_frameworks_pause_is_no_call(spooled):
    class GraphBubbleUp(Exception):  # noqa: N818
        pass

    @toolpulse.tool
    async def slow():
        await asyncio.sleep(60)

    @toolpulse.tool
    def throw(error):
        raise error

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(slow(), 0.01))
    for error in (KeyboardInterrupt(), GraphBubbleUp()):
        with pytest.raises(type(error)):
            throw(error)
    assert [(call.tool, call.error) for call in spooled.calls()] == [("slow", "CancelledError")]


def test_secrets_and_frameworks_objects_stay_out_of_the_spool(spooled):
    @dataclass
    class RunContextWrapper:
        messages: list

    class Client:
        @toolpulse.tool(ignore=["notes"])
        def fetch(self, run: RunContextWrapper, url, api_key, notes):
            raise OSError(f"{api_key} was refused by https://api.example/x?password=opensesame")

    with pytest.raises(OSError, match="plainword"):
        Client().fetch(RunContextWrapper(["a prompt"]), "/x", "plainword", "private")
    [record] = spooled.records()
    assert not [word for word in ("plainword", "opensesame", "a prompt", "private") if word in repr(record)]
    assert spooled.call().request.keys() == {"url", "api_key"}


def test_concurrent_calls_keep_their_own_session_and_parent(spooled):
    @toolpulse.tool
    async def inner(number):
        await asyncio.sleep(0)

    @toolpulse.tool
    async def outer(number):
        await inner(number)
        return asyncio.create_task(inner("later"))

    async def turn(number):
        with toolpulse.context(session=number):
            await (await outer(number))

    async def main():
        await asyncio.gather(*map(turn, range(3)))

    asyncio.run(main())
    calls = {(call.tool, call.session, call.request["number"]): call for call in spooled.calls()}
    for number in range(3):
        assert calls["inner", str(number), number].parent_id == calls["outer", str(number), number].id
        assert calls["inner", str(number), "later"].parent_id is None


def test_other_kinds_of_callable(spooled):
    class Tools:
        @toolpulse.tool
        @classmethod
        def shared(cls, number):
            return number

        async def __call__(self):
            return 3

    assert Tools.shared(1) == 1
    assert toolpulse.tool(functools.partial(max, 1), name="most")(2) == 2
    assert asyncio.run(toolpulse.tool(Tools(), name="object")()) == 3
    assert [(c.tool, c.response) for c in spooled.calls()] == [("shared", 1), ("most", 2), ("object", 3)]


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda: toolpulse.tool("search"), "name='search'"),
        (lambda: toolpulse.tool(object()), "below any framework's decorator"),
        (lambda: toolpulse.tool(lambda key: 1, ignore=["kye"]), "'kye', which is not a parameter"),
        (lambda: toolpulse.tool(len, middleware=[print]), "toolpulse.Middleware"),
        (lambda: toolpulse.tool(len, expect="Hit"), "pydantic model"),
    ],
)
def test_misuse_is_refused_when_decorating(misuse, advice):
    with pytest.raises(TypeError, match=advice):
        misuse()


def test_json_returned_as_text_is_profiled_as_json(spooled):
    echo = toolpulse.tool(lambda text: text, name="echo")
    for text in ('{"rank": 1}', "42", "[see above]", "", None):
        echo(text)
    assert [call.response for call in spooled.calls()] == [{"rank": 1}, "42", "[see above]", "", None]


def test_a_fault_in_capture_is_counted_and_never_raised(spooled, monkeypatch):
    monkeypatch.setattr(invocation, "Record", None)
    assert toolpulse.tool(len)("four") == 4
    assert spooled.losses() == {"capture_error": 1}


def run_agent(code, **variables):
    command = [sys.executable, "-c", f"import sys\nbefore = set(sys.modules)\nimport toolpulse\n{code}"]
    done = subprocess.run(command, env=clean_environment(**variables), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_an_agent_needs_only_the_standard_library_and_its_calls_outlive_it(tmp_path, spooled):
    printed = run_agent(
        "assert set(sys.modules) - before == {'toolpulse'}\n"
        "[getattr(toolpulse, name) for name in toolpulse.__all__]\n"
        "toolpulse.tool(len, expect={'type': 'integer'})('four')\n"
        "loaded = {name.partition('.')[0] for name in set(sys.modules) - before}\n"
        "print(__import__('json').dumps(sorted(loaded - sys.stdlib_module_names)))",
        TOOLPULSE_DATA_DIR=str(tmp_path),
        TOOLPULSE_AGENT="researcher",
    )
    assert json.loads(printed) == ["toolpulse"]
    assert (spooled.call().response, spooled.call().agent) == (4, "researcher")


def test_variables_may_be_set_after_decorating(tmp_path, spooled):
    variables = {"TOOLPULSE_DATA_DIR": str(tmp_path), "TOOLPULSE_RELEASE": "v2"}
    code = f"import os\ncount = toolpulse.tool(len)\nos.environ.update({variables})\ncount('')"
    run_agent(code, HOME=str(tmp_path / "home"))
    assert spooled.call().release == "v2"


def test_recording_can_be_switched_off_and_a_bad_folder_does_no_harm(tmp_path):
    code = "print(toolpulse.tool(len)('four'))"
    assert run_agent(code, TOOLPULSE_DATA_DIR=str(tmp_path / "unused"), TOOLPULSE_RECORD="0") == "4\n"
    assert not (tmp_path / "unused").exists()
    (tmp_path / "file").touch()
    assert run_agent(code, TOOLPULSE_DATA_DIR=str(tmp_path / "file")) == "4\n"
