"""`toolpulse mcp`: starts an MCP server with a relay on its standard input and output.

The process becomes the server, by `exec`, so its id, its signals and its exit status are the server's own
with nothing to forward. The relay is a detached process that ends with the pipes. Standard library only.
"""

import argparse
import contextlib
import os
import signal
import sys
from pathlib import Path
from typing import Final, NoReturn

from toolpulse.capture.stdio.server_names import server_name

STDIN: Final = 0
STDOUT: Final = 1
# As a shell reports them.
CANNOT_RUN: Final = 126
NOT_FOUND: Final = 127

_LOCALE: Final = b"LC_CTYPE"


def wrap(arguments: list[str]) -> NoReturn:
    options = _parse(arguments)
    try:
        _start_relay(options)
    except OSError as error:
        _complain(f"calls are not recorded: {error.strerror}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = options.command[0]
    try:
        os.execvpe(program, options.command, _given_environment())
    except OSError as error:
        _complain(f"cannot start {program}: {error.strerror}")
        sys.exit(NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="toolpulse mcp",
        usage="%(prog)s [OPTIONS] -- COMMAND...",
        description="Start an MCP server that speaks over stdio, and record its tool calls.",
        epilog="Example: toolpulse mcp --name git -- uvx mcp-server-git",
        allow_abbrev=False,
    )
    parser.add_argument("--name", help="The server's part of each tool's name. [default: from COMMAND]")
    parser.add_argument("--agent", help="The agent that makes the calls.")
    parser.add_argument("--environment", help="The environment of the calls.")
    parser.add_argument("--data-dir", metavar="DIR", help="The data folder. [default: ~/.toolpulse]")
    parser.add_argument(
        "--ship-to",
        metavar="URL",
        help="A monitor to ship calls to, with the token in TOOLPULSE_SHIP__TOKEN.",
    )
    parser.add_argument(
        "--config", metavar="FILE", type=Path, help="A settings file to take data_dir and environment from."
    )
    parser.add_argument(
        "--record", metavar="FILE", type=Path, help="Add each call, redacted, to this call log."
    )
    parser.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER, help="The server to start.")
    options = parser.parse_args(arguments)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command or not options.command[0]:
        parser.error("give the server's command after --")
    return options


def _start_relay(options: argparse.Namespace) -> None:
    for stream in (STDIN, STDOUT):
        os.fstat(stream)  # a closed one would lend its number to a pipe
    server_input, to_server = os.pipe()
    from_server, server_output = os.pipe()
    if (child := os.fork()) == 0:
        status = 1
        try:
            # Out of reach of signals to the server's group, and no child for the server to wait for.
            os.setsid()
            if os.fork() == 0:
                os.close(server_input)
                os.close(server_output)
                _relay(options, to_server, from_server)
            status = 0
        finally:
            os._exit(status)
    with contextlib.suppress(ChildProcessError):  # the client ignores SIGCHLD, and so do we
        if os.waitpid(child, 0)[1]:
            raise OSError(0, "no process could be started for the relay")
    os.dup2(server_input, STDIN)
    os.dup2(server_output, STDOUT)


def _relay(options: argparse.Namespace, to_server: int, from_server: int) -> None:
    """Its imports come after the fork, so that the server does not wait for them."""
    from toolpulse.capture.stdio.relay import Recorder, relay

    # A service manager signals every process of a unit, and the server may still have things to say.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    try:
        from toolpulse.capture.local import DATA_DIR_VARIABLE, find_data_dir, process_labels, spool_writer
        from toolpulse.capture.stdio.shielding import Shield
        from toolpulse.redact.echoes import secrets_in
        from toolpulse.redact.fingerprints import META_KEY, fingerprints

        from_file = _read_settings(options.config) if options.config else {}
        data_dir = options.data_dir or os.environ.get(DATA_DIR_VARIABLE) or from_file.pop("data_dir", None)
        given = {"agent": options.agent, "environment": options.environment}
        labels = {"environment": from_file["environment"]} if "environment" in from_file else {}
        labels |= process_labels() | {key: value for key, value in given.items() if value}
        labels["server"] = options.name or server_name(options.command)
        secrets = {META_KEY: fingerprints(secrets_in([options.command, dict(os.environ)]))}
        copier = None
        if options.record:
            from toolpulse.capture.stdio.copying import Copier

            pipes = (STDIN, STDOUT, to_server, from_server)
            copier = Copier(options.record.expanduser(), options.config, pipes, _complain)
        shield = Shield(find_data_dir(data_dir), labels["server"], labels.get("environment"))
        recorder = Recorder(spool_writer(data_dir, options.ship_to), labels | secrets, copier, shield)
    except Exception as error:
        _complain(f"calls are not recorded: {error}")
        recorder = None
    relay(STDIN, to_server, from_server, STDOUT, recorder)


def _read_settings(file: Path) -> dict[str, str]:
    import tomllib

    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{file} is not TOML: {error}") from None
    found: dict[str, str] = {
        key: str(settings[key]) for key in ("data_dir", "environment") if key in settings
    }
    if "data_dir" in found:
        found["data_dir"] = str(file.parent / Path(found["data_dir"]).expanduser())
    return found


def _given_environment() -> dict[bytes, bytes]:
    """Python sets LC_CTYPE for itself where no locale is set, which is usual under an MCP client."""
    environment = dict(os.environb)
    with contextlib.suppress(OSError):
        given = dict(
            entry.partition(b"=")[::2] for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
        )
        environment.pop(_LOCALE, None)
        if _LOCALE in given:
            environment[_LOCALE] = given[_LOCALE]
    return environment


def _complain(problem: str) -> None:
    if sys.stderr:  # without one, print would write among the server's messages
        with contextlib.suppress(OSError):
            print(f"toolpulse: {problem}", file=sys.stderr, flush=True)
