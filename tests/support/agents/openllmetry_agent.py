"""A LangChain agent under OpenLLMetry. Its scripted model calls each tool once, and then code calls one."""

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.types import Command
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.langchain import LangchainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
LangchainInstrumentor().instrument(tracer_provider=provider)


@tool
def search(query: str) -> dict:
    """Finds tide tables."""
    return {"results": [{"title": query, "rank": 1}]}


@tool
def describe(query: str) -> Command:
    """Answers through the graph's state."""
    return Command(update={"messages": [ToolMessage(f"High water at {query}", tool_call_id="describe")]})


@tool
def forecast(query: str) -> str:
    """Always fails."""
    raise ToolException("no forecast")


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


forecast.handle_tool_error = True
tools = [search, describe, forecast]
calls = [{"name": each.name, "id": each.name, "args": {"query": "Brest"}} for each in tools]
agent = create_agent(Scripted(messages=iter([AIMessage("", tool_calls=calls), "Done."])), tools)
agent.invoke({"messages": ["a private prompt"]}, {"configurable": {"thread_id": "s-1"}})
search.invoke({"query": "Cork"})
