"""Reads large recordings in a second process, which stays one batch ahead of the monitor."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Final

import msgspec

from toolpulse.calls import Call
from toolpulse.decode.context import Context
from toolpulse.decode.decoder import Decoder
from toolpulse.decode.files import merging
from toolpulse.decode.files.batches import batches, rare_collections
from toolpulse.decode.files.interfaces import Item
from toolpulse.errors import ToolPulseError

WORTHWHILE_BYTES: Final = 100_000_000  # less is read in seconds, and is not worth a second process's memory

_decode_calls = msgspec.msgpack.Decoder(list[Call]).decode


def is_worthwhile(paths: Sequence[Path]) -> bool:
    # Another process has its own standard input and descriptors.
    if (os.cpu_count() or 1) < 2 or any(
        str(path.absolute()).startswith(("/dev/", "/proc/")) for path in paths
    ):
        return False
    try:
        return (
            all(map(Path.is_file, paths)) and sum(path.stat().st_size for path in paths) >= WORTHWHILE_BYTES
        )
    except OSError:  # which reading will report
        return False


def merged_items(
    paths: Sequence[Path],
    context: Context,
    on_problem: Callable[[str], None],
    on_progress: Callable[[int, int], None],
) -> Iterator[Item]:
    """As `merging.merged_items`."""
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError), process.stdin:
                pickle.dump((paths, context.settings), process.stdin)
            while True:
                try:
                    message = pickle.load(process.stdout)
                except (EOFError, pickle.UnpicklingError):
                    status = process.wait()
                    raise ToolPulseError(
                        f"The process that read the files ended early, with status {status}."
                    ) from None
                match message:
                    case "items", items, counts:
                        context.counts.update(counts)
                        yield from _decode_calls(items) if type(items) is bytes else items
                    case "problem", problem:
                        on_problem(problem)
                    case "progress", done, total:
                        on_progress(done, total)
                    case "error", reason:
                        raise ToolPulseError(reason)
                    case _:
                        return
        finally:
            process.kill()


def _send(*message: Any) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _packed(items: list[Item]) -> bytes | list[Item]:
    """MessagePack is read twice as fast as a pickle, but holds only calls, and no integer past 64 bits."""
    with suppress(OverflowError):
        if all(type(item) is Call for item in items):
            return msgspec.msgpack.encode(items)
    return items


def _main() -> None:
    for number in (signal.SIGINT, signal.SIGPIPE):  # it ends with its parent, which does the talking
        signal.signal(number, signal.SIG_DFL)
    paths, settings = pickle.load(sys.stdin.buffer)
    context = Decoder(settings).context
    try:
        with rare_collections():
            for batch in batches(
                merging.merged_items(paths, context, partial(_send, "problem"), partial(_send, "progress"))
            ):
                _send("items", _packed(batch), context.counts)
                context.counts.clear()
                batch.clear()
    except ToolPulseError as error:
        _send("error", str(error))
    else:
        _send("items", [], context.counts)
        _send("end")


if __name__ == "__main__":
    _main()
