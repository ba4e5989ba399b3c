"""Entry point of the `toolpulse` command."""

import sys


def main() -> None:
    # An MCP client waits for its server to start, perhaps in an environment without our dependencies.
    if sys.argv[1:2] == ["mcp"]:
        from toolpulse.capture.stdio import wrap

        wrap(sys.argv[2:])

    from toolpulse.cli.app import run

    run()


if __name__ == "__main__":
    main()
