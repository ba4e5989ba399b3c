import asyncio
import inspect

import pytest

import toolpulse


def test_items_are_copied_as_they_pass(spooled):
    @toolpulse.tool
    def rows():
        row = {"n": 0}
        row["n"] = yield row
        try:
            yield row
        except KeyError:
            yield "caught"
        return "done"

    assert inspect.isgeneratorfunction(rows)
    stream = rows()
    assert [dict(next(stream)), stream.send(5), stream.throw(KeyError())] == [{"n": 0}, {"n": 5}, "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert spooled.call().response == [{"n": 0}, {"n": 5}, "caught"]


def test_a_stream_left_early_is_closed_and_not_taken_for_a_short_answer(spooled):
    closed = []

    @toolpulse.tool
    def endless():
        try:
            while True:
                yield 1
        finally:
            closed.append(True)

    stream = endless()
    next(stream)
    assert "X-ToolPulse-Parent" not in toolpulse.headers()
    stream.close()
    assert closed and (spooled.call().skipped, spooled.call().error) == ("incomplete", None)


def test_async_generators(spooled):
    @toolpulse.tool
    async def rows(fail=False):
        yield 1
        if fail:
            raise OSError("gone")
        yield 2

    async def main():
        assert [row async for row in rows()] == [1, 2]
        with pytest.raises(OSError, match="gone"):
            [row async for row in rows(fail=True)]
        stream = rows()
        await anext(stream)
        await stream.aclose()

    assert inspect.isasyncgenfunction(rows)
    asyncio.run(main())
    whole, failed, left = spooled.calls()
    assert (whole.response, failed.error, left.skipped) == ([1, 2], "OSError: gone", "incomplete")


def test_middleware_can_answer_in_a_generators_place():
    class Cache(toolpulse.Middleware):
        def before(self, call):
            call.result = [7]

    @toolpulse.tool(middleware=[Cache()])
    def rows():
        yield 1

    assert list(rows()) == [7]
