"""Tools of which format 1 learned OpenLLMetry's wrapper. To them, the answer inside would be a break."""

from collections.abc import Iterable

from toolpulse.calls import Call, Condition
from toolpulse.decode.otlp.decoder import SOURCE
from toolpulse.decode.otlp.wrappers import are_callback_fields
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.pipeline import Pipeline
from toolpulse.monitor.tool import Tool


class WrappedTools:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._names = {tool.name for tool in pipeline.tools.values() if _has_learned_the_wrapper(tool)}

    def relearn(self, items: Iterable[Call | Condition]) -> Changes:
        """Each learns afresh from its next span, and keeps its totals."""
        changes = Changes()
        for item in items if self._names else ():
            if item.tool in self._names and isinstance(item, Call) and item.source == SOURCE:
                self._names.remove(item.tool)
                changes.add(self._pipeline.merge(item.tool, item.tool))
        return changes


def _has_learned_the_wrapper(tool: Tool) -> bool:
    fields = tool.detection.profiler.vocabulary.fields
    request, response = (
        {str(field.path[0]) for field in fields if field.root == side and len(field.path) == 1}
        for side in ("request", "response")
    )
    return are_callback_fields(request, response)
