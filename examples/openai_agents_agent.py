"""An OpenAI Agents SDK agent with a watched tool, a tool that needs approval, and a budget of calls.

    pip install openai-agents ./client
    OPENAI_API_KEY=... python examples/openai_agents_agent.py "Refund order 17"

OPENAI_BASE_URL points it at any other server of the Responses API.
"""

import asyncio
import sys
import uuid
from collections import Counter

from agents import Agent, RunConfig, RunContextWrapper, Runner, ToolsToFinalOutputResult, function_tool
from pydantic import BaseModel

import toolpulse

CALLS_PER_SESSION = 3
LARGEST_REFUND = 50


class Order(BaseModel):
    id: int
    total: float


class Budget(toolpulse.Middleware):
    def __init__(self) -> None:
        self.calls: Counter[str | None] = Counter()

    def before(self, call: toolpulse.ToolCall) -> None:
        self.calls[call.session] += 1
        if self.calls[call.session] > CALLS_PER_SESSION:
            raise toolpulse.Stopped("too many tool calls")


def is_small(call: toolpulse.ToolCall) -> bool:
    return call.arguments["amount"] <= LARGEST_REFUND


# The framework's decorator goes on top, so that it calls the watched function.
@function_tool
@toolpulse.tool(expect=Order)
async def find_order(run: RunContextWrapper, order_id: int) -> Order:
    """Look up an order."""
    return Order(id=order_id, total=80.0)


@function_tool
@toolpulse.tool(approve=is_small)
def refund(order_id: int, amount: float) -> str:
    """Refund some or all of an order."""
    return f"Refunded {amount:.2f} of order {order_id}."


async def main(request: str) -> None:
    toolpulse.use(Budget())
    with toolpulse.context(agent="support", session=uuid.uuid4()) as run:
        # This framework hands a tool's exception to the model and goes on, so each turn asks the context.
        def end_if_stopped(*_: object) -> ToolsToFinalOutputResult:
            return ToolsToFinalOutputResult(run.stopped is not None, f"Stopped: {run.stopped}")

        agent = Agent(name="support", tools=[find_order, refund], tool_use_behavior=end_if_stopped)
        result = await Runner.run(agent, request, run_config=RunConfig(tracing_disabled=True))
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Refund order 17"))
