"""Runs a command in this process, which is much quicker than starting one."""

from typer.testing import CliRunner

from toolpulse.cli.app import build


def toolpulse(*words):
    return CliRunner().invoke(build(), list(map(str, words)), catch_exceptions=False)
