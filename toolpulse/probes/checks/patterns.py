"""Regular expressions in linear time. One that backtracked on an answer would stall every probe."""

from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema


@lru_cache(256)
def compiled(pattern: str) -> SchemaValidator:
    """Raises ValueError."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError as error:
        reason = str(error).splitlines()[-1].strip().removeprefix("error: ")
        raise ValueError(f"is not a regular expression: {reason}") from None


def is_found(pattern: str, text: str) -> bool:
    return compiled(pattern).isinstance_python(text.rstrip("\r\n").encode(errors="replace").decode())
