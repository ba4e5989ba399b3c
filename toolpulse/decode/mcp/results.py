"""Finds a tool's answer in a `tools/call` result, or in any list of content parts."""

from typing import Any, Final, NamedTuple

from toolpulse.calls import UNKNOWN
from toolpulse.decode.content.bodies import Body, read_text
from toolpulse.decode.content.jsontext import too_deep
from toolpulse.decode.mcp.messages import part

STRUCTURED: Final = "structuredContent"
TEXT: Final = "text"
OTHER_TEXT: Final = "other text"  # beside structuredContent, but no copy of it
OTHER_JSON_KEY: Final = "(text)"
# Where the Python SDKs put a value that is no object.
WRAPPER_KEY: Final = "result"
COMPARED_ITEMS: Final = 20
TOOL_ERROR: Final = "tool error"


class Answer(NamedTuple):
    body: Body
    error: Any = None
    carriers: tuple[str, ...] = ()
    added: Any = UNKNOWN  # structuredContent that is neither the body nor a copy of it


def read_result(result: Any) -> Answer:
    if not isinstance(result, dict) or not (STRUCTURED in result or result.keys() & {"content", "isError"}):
        # No client can read this, and its shape says so.
        return Answer(Body(skipped="too_deep") if too_deep(result) else Body(result))
    content, structured = result.get("content"), result.get(STRUCTURED)
    if too_deep(structured) or too_deep(content):
        return Answer(Body(skipped="too_deep"), TOOL_ERROR if result.get("isError") is True else None)
    if result.get("isError") is True:
        return Answer(
            read_content(content) if structured is None else Body(structured), content_error(content)
        )
    if structured is None:
        return Answer(read_content(content), carriers=(TEXT,))
    return _structured(structured, texts_in(content))


def read_content(content: Any) -> Body:
    """JSON in the text if there is any, or else the text, or else what the other parts are."""
    if isinstance(content, str):
        return read_text(content)
    if not isinstance(content, list):
        return Body([] if content is None else content)
    if texts := texts_in(content):
        return _read_texts(texts)
    return Body([_described(each) for each in content])


def content_error(content: Any) -> str:
    texts = [content] if isinstance(content, str) else texts_in(content)
    return " ".join(texts).strip() or TOOL_ERROR


def texts_in(content: Any) -> list[str]:
    parts = content if isinstance(content, list) else ()
    texts = ((part(each, "resource") or part(each)).get("text") for each in parts)
    return [text for text in texts if isinstance(text, str)]


def _read_texts(texts: list[str]) -> Body:
    bodies = [read_text(text) for text in texts]
    if skipped := next((body for body in bodies if body.skipped), None):
        return skipped
    values = [body.value for body in bodies if not isinstance(body.value, str)]
    if not values:
        return Body("\n".join(texts))
    return Body(values[0] if len(values) == 1 else values)


def _described(content_part: Any) -> Any:
    """A part without its media bytes."""
    if not isinstance(content_part, dict):
        return content_part
    return {
        key: _described(value)
        for key, value in content_part.items()
        if key
        not in ("data", "blob", "file_data", "image_url", "audio_url", "encrypted_content", "cache_control")
    }


def _structured(value: Any, texts: list[str]) -> Answer:
    text = _read_texts(texts).value if texts else UNKNOWN
    if _agrees(value, text) and (not isinstance(value, str) or texts == [value]):
        return Answer(Body(value), carriers=(STRUCTURED, TEXT))
    # Unwrapped, the answer reads the same as it did before its server had structuredContent.
    wrapped = isinstance(value, dict) and value.keys() == {WRAPPER_KEY}
    inner = value[WRAPPER_KEY] if wrapped else value
    if _spelled_out(inner, texts, text):
        return Answer(
            read_text(inner) if isinstance(inner, str) else Body(inner), carriers=(STRUCTURED, TEXT)
        )
    if isinstance(value, dict) and isinstance(text, dict | list):
        value = value | {OTHER_JSON_KEY: text}
    return Answer(Body(value), carriers=(STRUCTURED, OTHER_TEXT) if texts else (STRUCTURED,))


def _spelled_out(value: Any, texts: list[str], text: Any) -> bool:
    """Whether the texts hold the value whole, or one item each."""
    items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
    if len(items) == len(texts) and all(map(_spells, items[:COMPARED_ITEMS], texts)):
        return True
    return isinstance(value, list) and _agrees(value, text)


def _spells(value: Any, text: str) -> bool:
    if isinstance(value, str):
        return value == text
    return _agrees(value, read_text(text, text.lower() if isinstance(value, bool) else text).value)


def _agrees(value: Any, copy: Any) -> bool:
    """Whether the copy has the value's fields and types. Serializers differ in nulls and formats."""
    if isinstance(value, dict):
        return isinstance(copy, dict) and all(
            item is None or _agrees(item, copy.get(key)) for key, item in value.items()
        )
    if isinstance(value, list):
        return isinstance(copy, list) and all(map(_agrees, value[:COMPARED_ITEMS], copy))
    return value is None or type(value) is type(copy) or {type(value), type(copy)} == {int, float}
