"""Passes a command that the client lacks on to the whole product. Standard library only.

Both install a program named `toolpulse`, and in an agent's active environment the client's comes first.
"""

import os
import shutil
import sys
from typing import Final, NoReturn

TRIED_VARIABLE: Final = "_TOOLPULSE_TRIED"  # programs that proved to be clients, or a version manager's shims
BAD_INPUT: Final = 2
ONLY_THE_CLIENT: Final = """\
toolpulse: only the client is installed here, and its one command is `toolpulse mcp`.
For the others, install the whole product by itself and put it on PATH: in a checkout, `pipx install .` or \
`uv tool install .`"""


def hand_over(arguments: list[str]) -> NoReturn:
    tried = [
        *filter(None, os.environ.get(TRIED_VARIABLE, "").split(os.pathsep)),
        os.path.realpath(sys.argv[0]),
    ]
    # A relative entry would run whatever the working directory holds under that name.
    for folder in filter(os.path.isabs, os.get_exec_path()):
        program = shutil.which("toolpulse", path=folder)
        if program and (real := os.path.realpath(program)) not in tried:
            variables = os.environ | {TRIED_VARIABLE: os.pathsep.join([*tried, real])}
            try:
                os.execve(program, [program, *arguments], variables)
            except OSError:  # its environment was deleted
                continue
    print(ONLY_THE_CLIENT, file=sys.stderr)
    sys.exit(BAD_INPUT)
