"""Agent frameworks whose tool fails in each of their own ways. Usage: failing_tools.py URL

Each tool is named after its framework and its way of failing.
"""

import asyncio
import contextlib
import sys

import agents
import pydantic_ai
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

client = AsyncOpenAI(base_url=f"{sys.argv[1]}/v1", api_key="test")


async def agents_timeout(query: str) -> str:
    await asyncio.sleep(60)


def agents_raises(query: str) -> str:
    raise KeyError(query)


def pydantic_retry(query: str) -> str:
    raise pydantic_ai.ModelRetry("There is no such port.")


def pydantic_invalid(query: int) -> str:
    return "unreachable, since the model sends text"


def pydantic_healthy(query: str) -> str:
    return "High water is at noon."


async def main():
    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel("m", client)
    for tool in (agents.function_tool(agents_timeout, timeout=0.05), agents.function_tool(agents_raises)):
        with contextlib.suppress(agents.MaxTurnsExceeded):
            await agents.Runner.run(agents.Agent("tides", model=model, tools=[tool]), "Go.", max_turns=2)
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    for tool in (pydantic_retry, pydantic_invalid, pydantic_healthy):
        with contextlib.suppress(pydantic_ai.AgentRunError):
            limits = pydantic_ai.UsageLimits(request_limit=2)
            await pydantic_ai.Agent(model, tools=[tool]).run("Go.", usage_limits=limits)


asyncio.run(main())
