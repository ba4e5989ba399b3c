"""What a probe file may say."""

import re
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from toolpulse.calls import DAY, HOUR, MINUTE, Severity
from toolpulse.config.urls import Url
from toolpulse.probes.checks.numbers import whole_number
from toolpulse.probes.checks.patterns import compiled
from toolpulse.probes.definitions.document import Unquoted, typed
from toolpulse.probes.values import steps
from toolpulse.readers.registry import READERS

TARGETS: Final = ("http", "openai", "mcp")

_UNITS: Final = {
    word: seconds
    for words, seconds in {
        "ms": 0.001,
        "s sec second seconds": 1,
        "m min minute minutes": MINUTE,
        "h hour hours": HOUR,
        "d day days": DAY,
    }.items()
    for word in words.split()
}
_SPAN: Final = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*([a-z]+)")
_HEADER_NAME: Final = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def _seconds(text: Any) -> float:
    found = _SPAN.fullmatch(str(text).strip().lower())
    if not found or found[2] not in _UNITS or not float(found[1]):
        raise ValueError("should be a length of time, such as 500ms, 20s, 30m or 2 hours")
    return float(found[1]) * _UNITS[found[2]]


def _amount(text: Any) -> float:
    if (number := whole_number(str(text))) is None:
        raise ValueError("should be a number, such as 1200000, 1,200,000 or 1.2M")
    return number


def _tolerance(text: str) -> str:
    if (whole_number(text.removesuffix("%")) or 0) <= 0 and text not in ("0", "0%"):
        raise ValueError("should be a share such as 5%, or an amount such as 100")
    return text


def _pattern(text: str) -> str:
    compiled(text)
    return text


def _path(text: str) -> str:
    steps(text)
    return text


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise ValueError(f"{name!a} cannot be sent: a header is one line of ASCII")
    return headers


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; text that starts with # needs quotes")
    return text.strip()


def _one_phrase(value: Any) -> Any:
    """Several phrases that were read as one would never be found, and so always pass."""
    if isinstance(value, Unquoted) and ", " in value:
        raise ValueError("has a comma; write several phrases as [one, two], or put quotes around one")
    return value


_OneOrMore: Final = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Text = Annotated[str, AfterValidator(_filled)]
Texts = Annotated[list[Text], _OneOrMore]
Name = Annotated[Text, Field(max_length=200)]
Json = Annotated[Any, BeforeValidator(typed)]
Span = Annotated[float, BeforeValidator(_seconds)]
ValuePath = Annotated[Text, AfterValidator(_path)]
Headers = Annotated[dict[str, str], AfterValidator(_headers)]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda value: str(value).upper())
]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _nothing_is_empty(cls, value: Any) -> Any:
        return {} if isinstance(value, Unquoted) and not value else value


class HttpTarget(Part):
    url: Url
    method: Method | None = None
    headers: Headers = {}
    body: Json = None
    answer: ValuePath = "$"


class ChatTarget(Part):
    url: Url
    model: Text
    api_key: Annotated[str, Field(pattern=r"^[!-~]*$")] = ""
    headers: Headers = {}
    system: Text | None = None
    options: dict[str, Json] = {}


class McpTarget(Part):
    url: Url | None = None
    headers: Headers = {}
    command: list[Text] = []
    env: dict[str, str] = {}
    name: Text | None = None
    read: Literal["result", "text", "list"] = "result"

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("needs either `url` or `command`")
        return self


class PretendTool(Part):
    """A tool that the probe offers to a model, and answers itself."""

    description: Text
    parameters: dict[str, Literal["string", "number", "integer", "boolean"]] = {}
    returns: Json = "ok"
    fails_first: Text | None = None


class NumberCheck(Part):
    about: Annotated[float, BeforeValidator(_amount)]
    within: Annotated[Text, AfterValidator(_tolerance)] = "0"
    at: ValuePath = "$"
    after: Text | None = None

    @property
    def margin(self) -> float:
        amount = _amount(self.within.removesuffix("%"))
        return abs(self.about) * amount / 100 if self.within.endswith("%") else amount


def _reader(name: str) -> str:
    if name not in READERS:
        raise ValueError(f"should be one of: {', '.join(READERS)}")
    return name


class Expect(Part):
    contains: Texts = []
    never_contains: Annotated[Texts, BeforeValidator(_one_phrase)] = []
    matches: Annotated[list[Annotated[Text, AfterValidator(_pattern)]], _OneOrMore] = []
    number: Annotated[list[NumberCheck], _OneOrMore] = []
    json_schema: Json = Field(default=None, alias="schema")
    format: Annotated[Text, AfterValidator(_reader)] | None = None
    lists: list[str] = []
    baseline: Text | None = None
    faster_than: Span | None = None
    uses: Texts = []
    never_uses: Texts = []
    in_order: Texts = []
    called_with: dict[str, dict[str, Json]] = {}
    judge: Texts = []

    @property
    def wanted_tools(self) -> list[str]:
        return list(dict.fromkeys([*self.uses, *self.in_order, *self.called_with]))

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if (self.format and self.json_schema is None) or (self.lists and not self.format):
            raise ValueError("`format` needs a `schema`, and `lists` needs a `format`")
        if not any(value for _, value in self):
            raise ValueError("needs at least one check, such as `contains` or `uses`")
        return self


class Shared(Part):
    """What a file may say for all its probes, and a probe for itself."""

    agent: Name | None = None
    tool: Name | None = None
    environment: Name | None = None
    http: HttpTarget | None = None
    openai: ChatTarget | None = None
    mcp: McpTarget | None = None
    every: Annotated[Span, Field(ge=1)] = 30 * MINUTE
    timeout: Annotated[Span, Field(le=HOUR)] = MINUTE
    severity: Severity | None = None


class Definition(Shared):
    name: Name
    ask: Text | None = None
    arguments: dict[str, Json] = {}
    tools: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], PretendTool] = {}
    expect: Expect


class ProbeFile(Shared):
    probes: list[Definition] = Field(min_length=1)
