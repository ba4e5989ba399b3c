"""Entry point of the `toolpulse` command."""

import atexit
import gc
import sys


def main() -> None:
    # An MCP client waits for its server to start, perhaps in an environment without our dependencies.
    if sys.argv[1:2] == ["mcp"]:
        from toolpulse.capture.stdio.wrapper import wrap

        wrap(sys.argv[2:])

    # Loading libraries makes many objects and no garbage. Looking for some would slow each start by a sixth.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

    from toolpulse.cli.app import run

    run()


if __name__ == "__main__":
    main()
