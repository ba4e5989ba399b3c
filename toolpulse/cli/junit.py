"""JUnit XML, which CI systems show as test results."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from toolpulse.cli.output import printable
from toolpulse.errors import ToolPulseError


class TestCase(NamedTuple):
    group: str
    name: str
    outcome: Literal["passed", "failure", "error", "skipped"] = "passed"
    lines: tuple[str, ...] = ()
    seconds: float = 0.0


def write_junit(file: Path, suite_name: str, cases: Iterable[TestCase]) -> None:
    cases = list(cases)
    outcomes: list[str] = [case.outcome for case in cases]
    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {"tests": str(len(cases))} | {name: str(outcomes.count(kind)) for name, kind in totals.items()}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=suite_name)
    for case in cases:
        names = {
            "classname": _xml_text(case.group),
            "name": _xml_text(case.name),
            "time": f"{case.seconds:.3f}",
        }
        element, lines = ElementTree.SubElement(suite, "testcase", names), list(map(_xml_text, case.lines))
        if case.outcome != "passed":
            ElementTree.SubElement(element, case.outcome, message="".join(lines[:1])).text = "\n".join(lines)
        elif lines:
            ElementTree.SubElement(element, "system-out").text = "\n".join(lines)
    ElementTree.indent(root)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise ToolPulseError(f"Cannot write {file}: {error.strerror}") from error


def _xml_text(text: str) -> str:
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
