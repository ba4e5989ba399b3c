"""A LangChain agent whose search tool ToolPulse watches.

    pip install langchain ./client
    python examples/langchain_agent.py "When is high tide?"

It runs offline, on a scripted model. For a real one, pass its name to `create_agent` in place of that.
"""

import sys
import uuid

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic import BaseModel

import toolpulse


class Hit(BaseModel):
    title: str
    rank: int


# The framework's decorator goes on top, so that it calls the watched function.
@tool
@toolpulse.tool(expect=list[Hit])
def search(query: str, runtime: ToolRuntime) -> list[dict]:
    """Search the web."""
    return [{"title": f"All about: {query}", "rank": 1}]


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def main(question: str) -> None:
    script = [
        AIMessage("", tool_calls=[{"id": "call-1", "name": "search", "args": {"query": question}}]),
        AIMessage("I found one page."),
    ]
    agent = create_agent(ScriptedModel(messages=iter(script)), tools=[search])
    with toolpulse.context(agent="researcher", session=uuid.uuid4()):
        state = agent.invoke({"messages": [("user", question)]})
    for message in state["messages"]:
        print(f"{message.type}: {message.content}")


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or "When is high tide?")
