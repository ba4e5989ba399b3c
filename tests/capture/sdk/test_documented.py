import re

import pytest

import toolpulse
from tests.support.programs import ROOT

PAGES = [(ROOT / "docs" / name).read_text() for name in ("sdk.md", "sources.md")]


@pytest.mark.parametrize(
    "snippet", re.findall(r"```python\n(.*?)```", "".join(PAGES), re.DOTALL), ids=lambda _: ""
)
def test_each_snippet_records_a_call(snippet, spooled):
    exec(snippet, {})
    assert spooled.call().source == "sdk"


def test_each_public_name_is_documented():
    assert [name for name in toolpulse.__all__ if not re.search(rf"`{name}[`(]", PAGES[0])] == []
