"""Runs commands in process, against servers that a test describes."""

import json
import shlex
import sys
from functools import cache
from pathlib import Path

from typer.testing import CliRunner

from tests.support.programs import ROOT
from toolpulse.cli.app import build
from toolpulse.errors import ToolPulseError

SCRIPTED = ROOT / "tests/support/agents/scripted_server.py"
_app = cache(build)


class Workshop:
    def __init__(self, folder):
        self.folder = Path(folder)

    def run(self, *arguments):
        """The exit status, and all that was printed."""
        given = [*map(str, arguments), "--data-dir", str(self.folder / "data")]
        result = CliRunner().invoke(_app(), given)
        if isinstance(result.exception, ToolPulseError):
            return 2, f"{result.output}{result.exception}"
        assert isinstance(result.exception, SystemExit | None), result.exception
        self.stdout = result.stdout
        return result.exit_code, result.output

    def compare(self, old, new, calls=None, *more):
        """The exit status, and the breaks as (tool, summary)."""
        listed = ["--calls", self.calls(*calls)] if calls else []
        status, self.output = self.run("compare", "--old", old, "--new", new, *listed, "--json", *more)
        if status == 2:
            return status, []
        self.report = json.loads(self.stdout)
        return status, [
            (f["tool"], f["summary"]) for f in self.report["findings"] if f["severity"] == "break"
        ]

    def calls(self, *entries):
        file = self.folder / "calls.jsonl"
        file.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
        return file

    def server(self, name, tools, **results):
        """A command line. A result that is no string is the JSON in the text of one."""
        results = {
            tool: result
            if isinstance(result, str)
            else {"content": [{"type": "text", "text": json.dumps(result)}]}
            for tool, result in results.items()
        }
        (self.folder / name).write_text(json.dumps({"tools": tools, "results": results}))
        return shlex.join([sys.executable, "-IS", str(SCRIPTED), str(self.folder / name)])

    def called(self, name):
        file = self.folder / f"{name}.calls"
        return file.read_text().split() if file.exists() else []


def tool(name, reads=None, **arguments):
    hints = {} if reads is None else {"annotations": {"readOnlyHint": reads}}
    return {"name": name, "inputSchema": {"type": "object", "properties": arguments}} | hints
