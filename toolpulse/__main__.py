"""Entry point of the `toolpulse` command."""

import atexit
import gc
import os
import sys

_MONITORING = (["run"], ["monitor"], ["replay"])


def main() -> None:
    # An MCP client waits for its server to start, perhaps in an environment without our dependencies.
    if sys.argv[1:2] == ["mcp"]:
        from toolpulse.capture.stdio.wrapper import wrap

        wrap(sys.argv[2:])

    from importlib.util import find_spec

    from toolpulse.capture.handover import TRIED_VARIABLE, hand_over

    if find_spec("toolpulse.cli") is None:
        hand_over(sys.argv[1:])
    os.environ.pop(TRIED_VARIABLE, None)

    # Loading libraries makes many objects and no garbage. Looking for some would slow each start by a sixth.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

    # Arrow's own allocator keeps the pages of each merge. Its Parquet code heeds only this, when it loads.
    if sys.argv[1:2] in _MONITORING:  # other commands may start an agent, which would inherit it
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

    from toolpulse.cli.app import run

    run()


if __name__ == "__main__":
    main()
