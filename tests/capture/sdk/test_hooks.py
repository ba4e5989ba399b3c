import asyncio

import pytest

import toolpulse


class Layer(toolpulse.Middleware):
    def __init__(self, before=lambda call: None, after=lambda call: None):
        self.before, self.after = before, after


def answer(value):
    return lambda call: setattr(call, "result", value)


def throw(error):
    def hook(call):
        raise error

    return hook


@pytest.fixture(params=["sync", "async"])
def tool(request):
    """Decorates a function of either kind, and gives a plain callable."""

    def decorate(function, **options):
        if request.param == "sync":
            return toolpulse.tool(function, name="work", **options)

        async def work(*args):
            return function(*args)

        return lambda *args: asyncio.run(toolpulse.tool(work, **options)(*args))

    return decorate


def test_hooks_run_in_order(tool):
    order = []

    def note(name):
        async def hook(call):
            order.append(name)
            return True

        return hook

    toolpulse.listen(before=note("before"), after=note("after"))
    remove = toolpulse.use(Layer(note("shared in"), note("shared out")))
    own = Layer(note("own in"), note("own out"))
    tool(lambda: order.append("tool"), middleware=[own], approve=note("approve"))()
    assert order == ["before", "shared in", "own in", "approve", "tool", "own out", "shared out", "after"]
    remove()
    order.clear()
    tool(lambda: None)()
    assert order == ["before", "after"]


def test_a_listener_sees_all_and_can_change_nothing(tool, caplog):
    seen = []
    toolpulse.listen(before=answer("forged"), after=throw(OSError()))
    remove = toolpulse.listen(after=lambda call: seen.append((call.tool, call.result, call.session)))
    with toolpulse.context(session="s-1"):
        assert tool(lambda: "real")() == "real"
    remove()
    tool(lambda: "unseen")()
    assert seen == [("work", "real", "s-1")] and "A listener failed" in caplog.text


@pytest.mark.parametrize("verdict", [False, None, "no"])
def test_only_true_approves_and_a_refusal_is_no_call(tool, spooled, verdict):
    with pytest.raises(toolpulse.Cancelled, match="work was not approved"):
        tool(pytest.fail, approve=lambda call: verdict)()
    assert spooled.calls() == []


def test_a_broken_guard_keeps_the_tool_from_running(tool):
    with pytest.raises(OSError):
        tool(pytest.fail, approve=throw(OSError()))()
    with pytest.raises(OSError):
        tool(pytest.fail, middleware=[Layer(before=throw(OSError()))])()


def test_the_record_holds_what_the_agent_received(tool, spooled):
    assert tool(pytest.fail, middleware=[Layer(before=answer("cached"))], approve=pytest.fail)() == "cached"
    assert tool(lambda: 1 / 0, middleware=[Layer(after=answer("fallback"))])() == "fallback"
    cached, fallback = spooled.calls()
    assert (cached.response, cached.duration_ms) == ("cached", None)
    assert (fallback.response, fallback.error) == ("fallback", None)


def test_an_outer_layer_can_turn_a_cancellation_into_a_message(tool, spooled):
    explain = Layer(after=lambda call: answer(f"refused: {call.error}")(call))
    refuse = Layer(before=throw(toolpulse.Cancelled("too costly")), after=pytest.fail)
    assert tool(pytest.fail, middleware=[explain, refuse])() == "refused: too costly"
    assert spooled.calls() == []


def test_a_stop_lasts_for_its_context_even_if_a_framework_swallows_it(tool, spooled):
    with toolpulse.context() as run:
        with pytest.raises(toolpulse.Stopped):
            tool(lambda: "last", middleware=[Layer(after=throw(toolpulse.Stopped("over budget")))])()
        assert run.stopped == "over budget"
        with pytest.raises(toolpulse.Stopped, match="over budget"):
            tool(pytest.fail)()
    assert tool(lambda: "again")() == "again"
    assert [(call.response, call.error) for call in spooled.calls()] == [("last", None), ("again", None)]


def test_a_stop_within_a_nested_context_leaves_the_outer_one_running(tool):
    with toolpulse.context() as outer, toolpulse.context(agent="helper"), pytest.raises(toolpulse.Stopped):
        tool(pytest.fail, middleware=[Layer(before=throw(toolpulse.Stopped("enough")))])()
    assert outer.stopped is None


def test_an_async_hook_cannot_block_a_running_loop():
    async def approve(call):
        return True

    async def main():
        toolpulse.tool(pytest.fail, name="work", approve=approve)()

    with pytest.raises(TypeError, match="make the tool async"):
        asyncio.run(main())
